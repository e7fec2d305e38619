"""Task lists."""

import time
from collections.abc import Iterator

from world import World, in_turns, row

# All that a dry run asks of an agent is its `--help`.
AGENT = """#!/bin/sh
echo --fork --session-id --session-dir --name --provider --model --thinking --tools --mode --print
"""


def task_list(tasks: int) -> str:
    """As spec-kit writes it: phases of 25 tasks, most of them parallel, and each with fields and steps."""
    lines = ["# A long plan", "", "What every worker must know.", ""]
    for number in range(1, tasks + 1):
        if number % 25 == 1:
            lines += ["", f"## Phase {number // 25 + 1}: More", ""]
        mark = "[P] " if number % 5 else ""
        after = f" (depends on T{number - 3:03})" if number % 10 == 0 else ""
        lines += [
            f"- [ ] T{number:03} {mark}Add part {number} in `src/part{number}.rs`{after}",
            f"  - files: `src/part{number}.rs`, `tests/part{number}.rs`",
            f"  - check: cargo test part{number}",
            "  - [ ] Write the test, and see it fail",
            "  - [ ] Write the code, and see the test pass",
        ]
    return "\n".join(lines) + "\n"


def prepare(world: World) -> None:
    agent = world.home / "bin/pi"
    agent.parent.mkdir()
    agent.write_text(AGENT)
    agent.chmod(0o700)
    world.output("git", "init", "--quiet")
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    world.output("git", *identity, "commit", "--quiet", "--allow-empty", "--message", "Begin")


def long_list(world: World) -> Iterator[str]:
    prepare(world)
    connection = world.connect()

    def dry_run(tasks: int) -> float:
        file = world.home / f"{tasks}.md"
        if not file.exists():
            file.write_text(task_list(tasks))
        began = time.perf_counter()
        board = connection.call(
            "plan.go", file=str(file), model="a/b", dryRun=True, callerDir=str(world.work), env=world.env
        )
        took = (time.perf_counter() - began) * 1000
        if len(board["tasks"]) != tasks:
            raise RuntimeError(f"{len(board['tasks'])} of {tasks} tasks were read")
        return took

    long, short = in_turns(31, lambda: dry_run(500), lambda: dry_run(1))
    yield row("`plan.go` as a dry run, on a list of 500 tasks", long, peer=("one task", short))
    yield row("The same: reading the list, as the difference", long - short, most=50)


def nested_list(world: World) -> Iterator[str]:
    """Each bullet is inside the one before it."""
    prepare(world)
    connection, file = world.connect(), world.home / "nested.md"
    file.write_text("- [ ] Deep\n  " + "- " * 60_000 + "end\n")

    def refuse() -> float:
        began = time.perf_counter()
        connection.send("plan.go", file=str(file), model="a/b", dryRun=True, callerDir=str(world.work), env=world.env)
        if b"64" not in connection.lines.readline():
            raise RuntimeError("the list was not refused at its stated depth")
        return (time.perf_counter() - began) * 1000

    yield row("A task list of 60,000 nested bullets, until it is refused", in_turns(11, refuse)[0], most=50)
