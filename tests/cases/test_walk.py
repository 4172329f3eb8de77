import pytest

from tests.sim import walk


@pytest.mark.parametrize("name", walk.SUBJECTS)
def test_every_three_everyday_moves_end_as_the_manual_says(name):
    played, faults = walk.walk(3, [name])
    assert played == len(walk.SUBJECTS[name].moves) ** 3
    assert not faults, "\n".join([f"{len(faults)} of {played}", *faults[:20]])
