import pytest

from tests.sim import tangle
from tests.torture import defects

SLICE = 75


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
