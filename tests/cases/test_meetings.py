"""Where promises meet: pauses, doubts, cuts and restores against ends, waivers and alerts."""

import pytest

from devices.contract import Refused
from tests.sim import shop
from tests.sim.sim import DAY, HOUR, MINUTE

ORDER = {"do": "order", "with": {"item": "pellets"}}
PLAIN = {"retains": False, "answers_queries": False}


def standing(sim, condition, *steps):
    return sim.configure({"rules": {"r": {"while": condition, "steps": steps}}})


def mute(gadget):
    """Its reports are lost until the function that is returned is called."""
    gadget.report = lambda *_, **__: None
    return lambda: delattr(gadget, "report")


@pytest.mark.parametrize("obstacle", ["pause", "guard", "disk"])
def test_a_claim_that_cannot_be_sent_does_not_hold_back_an_end(sim, obstacle):
    tank, pump = sim.gadget("tank", "sensor", "ok"), sim.gadget("pump", guard={"on": "state('tank') == 'ok'"})
    standing(sim, "between('09:05', '18:00')", {"set": "pump", "to": "on"}).start()
    sim.ask({"set": "pump", "to": "on", "for": "10m"})
    if obstacle == "pause":
        sim.control("pause", "pump", None)
    tank.become("empty" if obstacle == "guard" else "ok")
    sim.store.full = obstacle == "disk"
    sim.run(11 * MINUTE)
    assert pump.words == ["ON", "OFF"]


def test_a_garage_is_closed_by_its_end_under_a_standing_goal(sim):
    garage = sim.gadget("garage", "cover")
    standing(sim, "true", {"set": "garage", "to": "closed"}).start(5)
    sim.ask({"set": "garage", "to": "open", "for": "5m", "then": "closed"})
    sim.answer("approve", wait=HOUR)
    assert garage.words == ["CLOSE", "OPEN", "CLOSE"]


def test_a_reading_from_before_our_command_does_not_stand_in_for_an_end(sim):
    valve = sim.gadget("valve")
    standing(sim, "true", {"set": "valve", "to": "off"}).start(5)
    mute(valve)
    sim.ask({"set": "valve", "to": "on", "for": "2m"}, wait=3 * MINUTE)
    assert valve.word == "OFF"


@pytest.mark.parametrize("outage", [2, 30])
def test_after_cut_does_not_lift_an_end(sim, outage):
    gadgets = [sim.gadget(name, has_will=True, after_cut="true") for name in ("a", "b", "valve")]
    sim.start().ask({"set": "valve", "to": "on", "for": "10m"}, wait=MINUTE)
    for gadget in gadgets:
        gadget.go_offline()
    sim.run(outage * MINUTE)
    for gadget in gadgets:
        gadget.come_back("OFF")
    sim.run(HOUR)
    assert gadgets[-1].word == "OFF"


@pytest.mark.parametrize("then", ["silence", "a late report", "retry"])
def test_a_while_that_ends_with_its_unlock_in_doubt_still_locks(sim, then):
    guest, door = sim.gadget("guest", "sensor", "no"), sim.gadget("door", "lock")
    standing(sim, "state('guest') == 'yes'", {"set": "door", "to": "unlocked"}).start()
    guest.become("yes")
    sim.run(1)
    unmute = mute(door)
    sim.answer("approve", wait=MINUTE)
    guest.become("no")
    sim.run(MINUTE)
    unmute()
    {"silence": lambda: None, "a late report": door.report, "retry": lambda: sim.answer("retry")}[then]()
    sim.run(HOUR)
    assert (door.word, door.words.count("UNLOCK")) == ("LOCKED", 1)


def test_saying_retry_does_not_make_an_end_expire(sim):
    garage = sim.gadget("garage", "cover", has_will=True)
    sim.start().ask({"set": "garage", "to": "open", "for": "5m"})
    sim.answer("approve", wait=MINUTE)
    sim.faults.script("command", "lost")
    sim.run(7 * MINUTE)
    garage.go_offline()
    sim.run(1)
    sim.answer("retry", wait=HOUR)
    garage.come_back()
    sim.run(1)
    assert garage.word == "CLOSED"


def test_off_for_a_while_does_not_switch_on_what_was_last_seen_off(sim):
    valve = sim.gadget("valve", has_will=True)
    sim.start()
    valve.go_offline()
    sim.run(1)
    sim.ask({"set": "valve", "to": "off", "for": "1h"}, wait=MINUTE)
    valve.come_back()
    sim.run(2 * HOUR)
    assert "ON" not in valve.words


def test_until_a_time_is_refused_while_the_clock_is_awaited(sim):
    sim.gadget("heater")
    sim.start().down(MINUTE, error=-6 * HOUR, sync_after=2 * MINUTE, settle=5)
    with pytest.raises(Refused, match="not synchronised"):
        sim.ask({"set": "heater", "to": "on", "until": "10:00"})


def test_a_while_that_has_ended_cannot_be_resumed(sim):
    cold, _ = sim.gadget("cold", "sensor", "yes"), sim.gadget("heater")
    ask = {"notify": "ana", "text": "Heat?", "choices": ["OK"]}
    standing(sim, "state('cold') == 'yes'", ask, {"set": "heater", "to": "on"}).start(MINUTE)
    cold.become("no")
    sim.run(1)
    with pytest.raises(Refused, match="no step to resume"):
        sim.control("resume", sim.runs()[0].id)


@pytest.mark.parametrize(
    "when",
    [
        {"is": "state('level') == 'low'", "for": "10m"},
        {"is": "state('level') == 'low'"},
        {"state": "level", "to": "low"},
    ],
)
def test_a_restore_does_not_buy_again_what_was_bought_after_the_backup(sim, when):
    level = sim.gadget("level", "sensor", "ok", retains=False)
    sim.configure({"actions": {"order": shop.action("shop")}, "rules": {"r": {"when": when, "steps": [ORDER]}}})
    backup = sim.start(2 * MINUTE).store.backup()
    level.become("low")
    sim.run(HOUR)
    sim.kill()
    sim.store.restore(backup)
    sim.down(MINUTE, settle=HOUR)
    assert (len(sim.shop.orders), len(sim.questions)) == (1, 1)


def test_a_start_does_not_unlock_on_the_answer_to_its_own_query(sim):
    sim.gadget("guest", "sensor", "yes", retains=False)
    door = sim.gadget("door", "lock", confirm=False)
    standing(sim, "state('guest') == 'yes'", {"set": "door", "to": "unlocked"}).start(MINUTE)
    assert (door.sent, len(sim.questions)) == ([], 1)


def test_a_reboot_does_not_unlock_early_by_a_waived_end(sim):
    door = sim.gadget("door", "lock", confirm=False)
    sim.start().ask({"set": "door", "to": "locked", "for": "8h", "then": "unlocked"})
    sim.down(MINUTE, sync_after=MINUTE, settle=10 * MINUTE)
    assert door.words == ["LOCK"]


def test_an_approval_that_could_not_be_written_does_not_buy_later(sim):
    sim.configure({"actions": {"order": shop.action("shop", confirm=True)}}).start().ask(ORDER)
    sim.store.full = True
    with pytest.raises(Refused, match="journal"):
        sim.answer("approve")
    sim.store.full = False
    sim.run(HOUR)
    assert sim.shop.orders == []


@pytest.mark.parametrize(("answer", "word"), [("approve", "ON"), ("deny", "OFF")])
def test_any_step_can_ask_for_a_yes(sim, answer, word):
    lamp = sim.gadget("lamp")
    sim.start().ask({"wait": "1m", "confirm": True}, {"set": "lamp", "to": "on"}, wait=HOUR)
    sim.answer(answer, wait=50)
    assert lamp.sent == []
    sim.run(MINUTE)
    assert lamp.word == word


def test_one_unreachable_person_does_not_hold_back_the_alerts_of_the_rest(sim):
    valve = sim.gadget("valve", has_will=True)
    sim.configure('home.alerts = ["ana", "second"]\nchannels.other.driver = "ntfy"\npeople.second.reach.other = "x"')
    sim.start().ask({"set": "valve", "to": "on", "for": "3h"})
    sim.phones.broken["other"] = "unreachable"
    valve.go_offline()
    sim.run(4 * HOUR)
    assert len(sim.phones.texts("valve should be off")) == 1


def test_an_alert_is_kept_until_it_has_reached_somebody(sim):
    door = sim.gadget("door", "lock", "UNLOCKED")
    door.react = lambda _: door.become("JAMMED")
    sim.start().phones.broken["phones"] = "revoked"
    sim.ask({"set": "door", "to": "locked"}, wait=HOUR)
    sim.phones.broken.clear()
    sim.run(HOUR)
    assert len(sim.phones.texts("jammed")) == 1


def test_reminders_stop_when_their_subject_leaves_the_config(sim):
    cold, _ = sim.gadget("cold", "sensor", "yes", has_will=True), sim.gadget("heater")
    standing(sim, "state('cold') == 'yes'", {"set": "heater", "to": "on"}).configure('channels.old.driver = "ntfy"')
    sim.start(MINUTE).phones.broken["old"] = "revoked"
    cold.go_offline()
    sim.run(25 * HOUR)
    reminded = len(sim.phones.texts("Still so"))
    del sim.tables["rules"], sim.tables["channels"]["old"]
    sim.down(1, settle=2 * DAY)
    assert len(sim.phones.texts("Still so")) == reminded > 0


def test_a_question_outlives_the_person_it_was_for(sim):
    sim.configure({"actions": {"order": shop.action("shop")}}).start().faults.script("order", "timeout_before")
    sim.ask(ORDER, wait=MINUTE)
    sim.tables["people"] = {"second": {"reach": {"phones": "second"}}}
    sim.down(1, settle=MINUTE)
    assert len(sim.phones.questions("second")) == 1


def test_a_cancelled_message_is_not_handed_on(sim):
    sim.configure('channels.other.driver = "ntfy"\npeople.ana.reach.other = "x"').start()
    sim.faults.script("message", "timeout_before")
    sim.control("cancel", sim.ask({"notify": "ana", "text": "hello", "duplicates_ok": True}))
    sim.run(HOUR)
    assert sim.phones.inbox == []


@pytest.mark.parametrize("restart", [False, True])
def test_the_first_command_to_a_device_is_accounted_for_by_its_answer(sim, restart):
    plug = sim.gadget("plug", max_on="20s", **PLAIN)
    sim.start().ask({"set": "plug", "to": "on", "for": "3s"})
    if restart:
        sim.down(0.5)
    sim.run(MINUTE)
    plug.become("ON")
    sim.run(15)
    assert plug.words == ["ON", "OFF"]


def test_the_first_report_after_a_restart_can_be_a_person(sim):
    lamp = sim.gadget("lamp", "light", **PLAIN)
    standing(sim, "true", {"set": "lamp", "to": 60}).start(MINUTE).down(1, settle=8)
    lamp.become({"brightness": 20})
    sim.run(HOUR)
    assert len(lamp.sent) == 1


def test_an_overdue_end_goes_again_the_moment_its_device_turns_on(sim):
    valve = sim.gadget("valve", **PLAIN)
    sim.faults.script("command", 100, *["lost"] * 7)
    sim.start().ask({"set": "valve", "to": "on", "for": "1s"}, wait=100.5)
    assert [command.word for command in valve.heard] == ["ON", "OFF"]


def test_a_silent_device_last_seen_off_is_not_told_so_for_ever(sim):
    plug = sim.gadget("plug", silent_when_same=True, answers_queries=False)
    run = sim.start().ask({"set": "plug", "to": "off"}, wait=HOUR)
    assert (sim.status(run), len(plug.sent), sim.phones.inbox) == ("unverified", 3, [])


def test_an_increment_is_refused_rather_than_taken_for_a_value(sim):
    thermostat = sim.gadget("heat", "climate")
    with pytest.raises(Refused, match="increment"):
        sim.start().ask({"set": "heat", "to": "+2"})
    sim.ask({"set": "heat", "to": "21,5"})
    assert [command.fields for command in thermostat.sent] == [{"temperature": 21.5}]


def test_an_empty_key_is_no_key_and_each_press_of_a_button_counts(sim):
    button = sim.gadget("button", "sensor", {}, **PLAIN)
    rule = {"when": {"state": "button"}, "key": "{{ payload.id }}", "steps": [{"wait": "1s"}]}
    sim.configure({"rules": {"r": rule}}).start()
    for id in (None, None, "", ""):
        button.become({"action": "single", "id": id})
        sim.run(5)
    assert len(sim.runs()) == 4


def test_a_run_whose_device_is_yet_to_be_discovered_waits_and_says_so(sim):
    sim.configure(
        '[zigbee2mqtt]\n[rules.leak]\nwhen = { mqtt = "leak" }\nsteps = [{ set = "main", to = "off" }]'
    ).start()
    sim.broker.publish("leak", "wet")
    sim.run(2 * MINUTE)
    assert ([run.status for run in sim.runs()], len(sim.phones.texts("cannot go on yet"))) == (["running"], 1)


@pytest.mark.parametrize("has_will", [False, True])
def test_an_end_is_not_paid_by_a_reading_from_before_its_start(sim, has_will):
    lamp = sim.gadget("lamp", "light", has_will=has_will, answers_queries=False)
    sim.start()
    lamp.report()
    sim.faults.script("report", *["lost"] * 6)
    sim.ask({"set": "lamp", "to": "on", "for": "1m"}, wait=59)
    sim.faults.script("command", "lost")
    sim.run(MINUTE)
    assert lamp.word == "OFF"


def test_news_while_a_command_waits_for_the_disk_does_not_stop_its_retries(sim):
    plug = sim.gadget("plug", **PLAIN)
    sim.start().store.lag = 0.05
    sim.faults.script("command", "lost")
    sim.world.later(0.02, plug.report)
    sim.ask({"set": "plug", "to": "on"}, wait=5)
    assert plug.word == "ON"


@pytest.mark.parametrize("on_for", ["1s", "1h"])
def test_a_late_command_is_taken_back_after_the_off_that_replaced_its_end_has_run_out(sim, on_for):
    valve = sim.gadget("valve")
    sim.faults.script("command", 100)
    sim.start().ask({"set": "valve", "to": "on", "for": on_for}, wait=2)
    sim.ask({"set": "valve", "to": "off", "for": "10s"}, wait=HOUR)
    assert [command.word for command in valve.heard][-2:] == ["ON", "OFF"]
    assert sim.app.ctx.ledger.entries == {}


@pytest.mark.parametrize("was", ["ON", "OFF"])
def test_off_for_a_while_asks_what_is_there_before_it_presumes_on(sim, was):
    valve = sim.gadget("valve", state=was, retains=False)
    sim.broker.stop()
    sim.start().ask({"set": "valve", "to": "off", "for": "1m"})
    sim.broker.start()
    sim.run(HOUR)
    assert (valve.words[0], valve.word) == ("OFF", was)


def test_an_off_that_was_never_sent_is_not_followed_by_a_presumed_on(sim):
    valve = sim.gadget("valve", has_will=True, retains=False)
    valve.go_offline()
    sim.start().ask({"set": "valve", "to": "off", "for": "1m"}, wait=HOUR)
    valve.come_back()
    sim.run(HOUR)
    assert valve.sent == []


def test_a_plug_that_never_reported_comes_back_on_after_two_offs_in_a_row(sim):
    router = sim.gadget("router", state="ON", **PLAIN)
    sim.start()
    for _ in range(2):
        sim.ask({"set": "router", "to": "off", "for": "10s"})
    sim.run(MINUTE)
    assert router.words == ["OFF", "OFF", "ON"]


def test_an_answer_that_could_not_be_written_does_not_lift_the_safe_state_before_it(sim):
    leak, main = sim.gadget("leak", "sensor", "dry"), sim.gadget("main", state="ON")
    steps = {"set": "main", "to": "off"}, {"notify": "ana", "text": "A leak", "remind": "1h"}
    standing(sim, "state('leak') == 'wet'", *steps).start()
    leak.become("wet")
    sim.run(MINUTE)
    sim.store.full = True
    with pytest.raises(Refused, match="journal"):
        sim.answer("OK")
    sim.store.full = False
    sim.run(HOUR)
    assert main.words == ["OFF"]


def test_a_watch_for_a_late_command_does_not_outlast_the_next_goal(sim):
    valve = sim.gadget("valve")
    sim.faults.script("command", "lost")
    sim.start().ask({"set": "valve", "to": "on", "for": "1s"}, wait=2)
    sim.ask({"set": "valve", "to": "on", "for": "10s", "then": "keep"}, wait=HOUR)
    assert valve.word == "ON"


@pytest.mark.parametrize("length", [{"for": "1m"}, {}])
def test_a_guard_of_no_one_state_does_not_keep_a_heater_on(sim, length):
    room = sim.gadget("room", "sensor", 15)
    heater = sim.gadget("heater", guard="state('room') < 20", max_on="5m")
    sim.start().ask({"set": "heater", "to": "on", **length})
    room.become(25)
    sim.run(6 * MINUTE)
    assert heater.words == ["ON", "OFF"]


def test_an_end_that_its_guard_holds_back_raises_an_alert(sim):
    sim.gadget("frame", "sensor", "open")
    door = sim.gadget("door", "lock", guard={"locked": "state('frame') == 'shut'"}, confirm=False)
    sim.start().ask({"set": "door", "to": "unlocked", "for": "3s"}, wait=MINUTE)
    assert (door.words, len(sim.phones.texts("its guard does not hold"))) == (["UNLOCK"], 1)
