"""python -m tests.search.explore SCENARIO REQUESTS TROUBLES"""

import gc
import sys
from collections import Counter, deque
from typing import NamedTuple

from tests.search import judge
from tests.search.daemon_side import Broken, Daemon
from tests.search.scenarios import SCENARIOS
from tests.search.world import Moves


class Found(NamedTuple):
    states: int
    machine_states: int
    broken: Counter
    traces: dict  # the shortest, for each broken promise


def explore(name, requests, troubles, stop_at_first=False, after=None):
    """Breadth first, to the end: nothing is sampled, and nothing is cut short. It may begin `after` a trace."""
    daemon = Daemon(SCENARIOS[name])
    moves, broken, traces = Moves(daemon, requests, troubles), Counter(), {}
    queue = deque((world, (None, world.truth)) for world in moves.starts())
    if after:
        queue = deque([_followed(moves, queue, after)])
    seen = {hash(world) for world, _ in queue}

    def note(error, path):
        broken[str(error)] += 1
        traces.setdefault(str(error), _spelt(path))

    gc.disable()  # nothing here is cyclic, and walking millions of states would take most of the time
    while queue and not (stop_at_first and broken):
        world, path = queue.popleft()
        try:
            if moves.is_at_rest(world):
                judge.at_rest(world.notes, dict(world.truth), daemon.sides[world.side], daemon.scenario)
        except Broken as error:
            note(error, path)
            continue
        for label, move, *arguments in moves(world):
            try:
                after = move(*arguments)
            except (Broken, AssertionError) as error:
                note(error, (path, label))
                continue
            if (key := hash(after)) not in seen:
                seen.add(key)
                queue.append((after, (path, label)))
    gc.enable()
    return Found(len(seen), len(daemon.sides), broken, traces)


def _followed(moves, starts, trace):
    first, *labels = trace.split("; ")
    world, path = next(start for start in starts if _spelt(start[1]) == first)
    for label in labels:
        _, move, *arguments = next(it for it in moves(world) if _spelt((None, it[0])) == label)
        world, path = move(*arguments), (path, label)
    return world, path


def _spelt(path):
    labels = []
    while path:
        path, label = path
        labels.insert(0, " ".join(map(str, label)) if isinstance(label, tuple) else label)
    return "; ".join(labels)


if __name__ == "__main__":
    found = explore(sys.argv[1], *map(int, sys.argv[2:]))
    print(f"{found.states:,} states, {found.machine_states:,} of the machine")
    for promise, trace in found.traces.items():
        print(f"{found.broken[promise]} times {promise}: {trace}")
