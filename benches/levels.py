"""The release profile's `opt-level = "z"` beside a build with 3, which `benches/run` makes."""

from collections.abc import Callable, Iterator
from functools import partial

from agents import small_checkout
from board import whole_board
from world import PROJECT, World, in_turns, row

BUILDS = [PROJECT / "target/release", PROJECT / "target/opt-level-3/release"]


def beside_level_3(_: World) -> Iterator[str]:
    def compare(work: str, unit: str, ours: float, theirs: float, most: float | None = None) -> str:
        return row(f'With `opt-level = "z"`: {work}', ours, unit, peer=("with 3", theirs), most=most)

    for name, most in [("cwctl", 5), ("cwctld", None)]:
        small, fast = ((build / name).stat().st_size / 1e6 for build in BUILDS)
        yield compare(f"the size of `{name}`", "MB", small, fast, most)

    with World(BUILDS[0]) as first, World(BUILDS[1]) as second:

        def timed(work: str, measure: Callable[[World], float]) -> str:
            ours, theirs = in_turns(300, partial(measure, first), partial(measure, second))
            return compare(work, "ms", ours, theirs)

        yield timed("submit `true` and wait", lambda world: world.time("cwctl", "exec", "--wait", "--", "true"))
        yield timed("`status`", lambda world: world.time("cwctl", "status", "r1"))

    def board(at: int) -> float:
        with World(BUILDS[at]) as world:
            small_checkout(world)
            return whole_board(world, 20)

    ours, theirs = in_turns(3, partial(board, 0), partial(board, 1))
    yield compare("a board of 20 tasks, for each", "ms", ours, theirs)
