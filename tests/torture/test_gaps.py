from random import Random
from unittest.mock import patch

from devices.mqtt.link import MqttLink
from tests.sim import gaps

EACH = 4  # for each recipe, with a change in the gap and without


def test_a_short_gap_disturbs_no_recipe_and_no_change_in_a_gap_is_lost():
    assert gaps.STORIES.keys() == gaps.RECIPES.keys()
    kinds = {}
    for gap in gaps.every_gap():
        kinds.setdefault((gap.title, bool(gap.covered)), []).append(gap)
    dice = Random(0)
    assert gaps.sweep(gap for kind in kinds.values() for gap in dice.sample(kind, EACH)) == []


def test_the_sweep_notices_a_leak_that_is_lost():
    gap = gaps.Gap("A leak shuts the main", "queued", "link", 0.5, 119.75)
    with patch.object(MqttLink, "queue_readings"):
        assert gaps.judge(gap)
    assert gaps.judge(gap) is None
