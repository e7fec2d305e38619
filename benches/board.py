"""A board, and the other work in Git, beside shell scripts that do the same with Git alone."""

import os
import resource
import shutil
import subprocess
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from agents import large_checkout, small_checkout
from world import World, in_turns, row

# For each number: what a board does for a task, without a worker, a guard, a check or a record.
BARE = """
for n in "$@"; do
  git worktree add -q -b "bare-$n" "../bare-$n"
  (cd "../bare-$n" && echo "$n" > "bare-$n" && git add -A && git commit -qm "$n")
  git merge -q --ff-only "bare-$n"
  git worktree remove "../bare-$n"
  git branch -qd "bare-$n"
done
"""


def start_board(world: World, scripts: list[str], *flags: str) -> list[str]:
    todo = world.home / "todo.md"
    todo.write_text("".join(f"- [ ] Task {at}\n  {script}; finish\n" for at, script in enumerate(scripts)))
    return ["cwctl", "go", str(todo), "--yes", "--model", "mock/writer", "--no-preflight", *flags]


def whole_board(world: World, tasks: int) -> float:
    """Milliseconds for each task, from `go` through the finish, which removes the last worktrees."""
    scripts = [f"echo {at} > task-{at}" for at in range(tasks)]
    took = world.time(*start_board(world, scripts, "--accept-on-check", "--check", "true", "--wait"))
    return (took + world.time("cwctl", "plan", "finish")) / tasks


def git_processes(tasks: int) -> int:
    with World() as world:
        small_checkout(world)
        log, counter = world.home / "calls", world.home / "bin/git"
        counter.write_text(f'#!/bin/sh\necho >> {log}\nexec {shutil.which("git")} "$@"\n')
        counter.chmod(0o700)
        whole_board(world, tasks)
        return len(log.read_text().splitlines())


def in_order(_: World) -> Iterator[str]:
    def in_fresh_checkout(tasks: int, is_bare: bool) -> float:
        with World() as world:
            small_checkout(world)
            os.sync()
            if is_bare:
                return world.time("sh", "-ec", BARE, "-", *map(str, range(tasks))) / tasks
            return whole_board(world, tasks)

    short, bare = in_turns(5, lambda: in_fresh_checkout(20, False), lambda: in_fresh_checkout(20, True))
    yield row("A board of 20 trivial tasks in order, for each", short, peer=("bare Git", bare), most_ratio=3)
    long, bare = in_fresh_checkout(500, False), in_fresh_checkout(500, True)
    yield row("The same with 500", long, peer=("bare Git", bare), most_ratio=3)
    yield row("The same", long, peer=("with 20", short), most_ratio=1.1)
    yield row("Git processes for each further task", (git_processes(30) - git_processes(10)) / 20, "", most=30)


def next_task(world: World) -> Iterator[str]:
    """From the start of `cwctl accept` until the next task's worker runs."""
    large_checkout(world)
    rounds, numbers = 7, count()
    daemon, events = world.connect(), world.connect()
    world.time(*start_board(world, [f"echo {at} > task-{at}" for at in range(rounds + 1)]))
    subprocess.run(["git", "clone", "-q", ".", "../clone"], env=world.env, check=True)
    add = "git -C ../clone worktree add -q -b bare-{0} ../bare-{0} && echo {0} > ../bare-{0}/bare-{0}"
    world.time("sh", "-ec", add.format(0))

    def settled() -> str:
        board = daemon.call("plan.wait", callerDir=str(world.work))
        return str(next(task["run"] for task in board["tasks"] if task["state"] == "review"))

    def ours() -> float:
        task = settled()
        subscription = events.call("events.subscribe")
        os.sync()
        began = time.perf_counter()
        world.time("cwctl", "accept", task)
        while b'"run.started"' not in events.lines.readline():
            pass
        took = (time.perf_counter() - began) * 1000
        settled()
        events.send("events.unsubscribe", subscription=subscription)
        while b'"result":true' not in events.lines.readline():
            pass
        return took

    def bare() -> float:
        last = next(numbers)
        land = f"cd ../bare-{last}; git add -A; git commit -qm More; git -C ../clone merge -q --ff-only bare-{last}"
        os.sync()
        return world.time("sh", "-ec", f"{land}; {add.format(last + 1)}")

    accepted, theirs = in_turns(rounds, ours, bare)
    work = "From an acceptance to the next task's worker, 10,000 files"
    yield row(work, accepted, peer=("bare Git", theirs), most_ratio=1.2)


def included_files(world: World) -> Iterator[str]:
    """The whole start of a worker, in a checkout that has little else."""
    start, numbers = small_checkout(world), count()
    for at in range(30_000):
        file = Path(f"node_modules/p{at // 100}/d{at % 5}/f{at}.js")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"export default {at};\n" * 50)
    for name in [".gitignore", ".worktreeinclude"]:
        Path(name).write_text("node_modules/\n")
    world.output("sh", "-ec", "git add -A; git commit -qm Ignore")
    world.time(*start, "--prompt", "hang")

    def synced(*command: str) -> float:
        os.sync()
        return world.time(*command)

    ours, theirs = in_turns(
        5,
        lambda: synced(*start, "--prompt", "hang"),
        lambda: synced("cp", "-a", "--reflink=auto", "node_modules", f"../copy{next(numbers)}"),
    )
    work = "A second worktree with 30,000 files of `.worktreeinclude`"
    yield row(work, ours, peer=("`cp -a --reflink=auto`", theirs), most_ratio=1)


def dirty_files(_: World) -> Iterator[str]:
    def in_new_world(edit: str) -> float:
        with World() as world:
            return seconds_over_dirty_files(world, edit)

    append = "for it in file-*; do echo more >> $it; done"
    rewrite = "for it in file-*; do echo rewritten 1<> $it; echo more >> $it; done"
    appended, rewritten = in_turns(5, lambda: in_new_world(append), lambda: in_new_world(rewrite))
    yield row("A run in place over 500 dirty files, which adds a line to each", appended, "CPU s", most=1)
    yield row("The same, where it also changes a line of each", rewritten, "CPU s", most=1)


def seconds_over_dirty_files(world: World, edit: str) -> float:
    """The processor time of a daemon of its own, with all that it starts. `edit` is the worker's script."""
    start = small_checkout(world)[:-2]
    for at in range(500):
        Path(f"file-{at}").write_text("committed\n" * 100)
    world.output("sh", "-ec", "git add -A; git commit -qm Files; for it in file-*; do echo mine $it >> $it; done")
    world.cwctl("daemon", "stop")
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with subprocess.Popen(["cwctld"], env=world.env, stderr=subprocess.PIPE) as daemon:
        while daemon.stderr and b"listening" not in daemon.stderr.readline():
            pass
        world.time(*start, "--wait", "--prompt", f"{edit}; finish")
        world.cwctl("daemon", "stop")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
