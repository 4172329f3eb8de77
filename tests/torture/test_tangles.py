import pytest

from tests.sim import tangle
from tests.torture import defects

SLICE = 50
KEEP_SHUT = '[rules.shut]\nwhile = "true"\nsteps = [{ set = "valve", to = "off" }]'


@pytest.mark.parametrize("first", range(0, 2 * SLICE, SLICE))
def test_no_promise_is_broken_whatever_is_asked(first):
    for seed in range(first, first + SLICE):
        _, broken, story = tangle.play(seed)
        assert broken == [], "\n".join([f"seed {seed}", *story])


@pytest.mark.parametrize(
    "name", ["a_new_key_for_each_attempt", "a_reusable_approval", "ends_that_a_restart_forgets", "no_sync"]
)
def test_the_tangles_catch_a_deliberate_defect(name):
    promises, applied = defects.DEFECTS[name]
    with applied():
        assert any(promises & tangle.play(seed)[0].keys() for seed in range(150))


@pytest.mark.parametrize(
    ("sound", "unsound", "finding"),
    [
        ('manual_for = "30m"', f'on_manual = "enforce"\n{KEEP_SHUT}', "fights"),
        ('max_on = "20m"', 'max_on = "40m"', "outlasted its `max_on`"),
        ("[devices.door]", "[devices.door]\nconfirm = false", "with no yes"),
        ('set = "thermostat", to = 17', 'set = "thermostat", to = 17, then = "keep"', "is left at temperature 17"),
        ('manual_for = "30m"', "tolerance = 30", "was never"),
        ("to = 60", "to = 90", "porch holds"),
    ],
)
def test_the_verdict_notices_a_house_that_is_set_up_to_break_a_promise(monkeypatch, sound, unsound, finding):
    monkeypatch.setattr(tangle, "RULES", tangle.RULES.replace(sound, unsound))
    assert any(finding in line for seed in range(150) for line in tangle.play(seed)[1])
