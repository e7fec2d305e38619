"""Plain commands, beside task-spooler and pueue."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from world import World, in_turns, megabytes, percentile_99, proc_field, row

IDLE_SECONDS = 10
# Longer than a keeper waits for another command.
PAUSE_SECONDS = 1.2
ROUNDS = 1000
# Seven in its folder, its second `status.json`, and its request, lock, socket, launcher and outcome.
RUN_FILES = 13


def start_pueue(world: World) -> int:
    daemon = subprocess.Popen(["pueued"], env=world.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    world.callback(daemon.wait)
    world.callback(daemon.terminate)
    while subprocess.run(["pueue", "status"], env=world.env, capture_output=True, check=False).returncode:
        if daemon.poll() is not None:
            raise RuntimeError("pueued did not start")
    return daemon.pid


def wake_ups(pid: int) -> int:
    return sum(proc_field(it, "voluntary_ctxt_switches") for it in Path(f"/proc/{pid}/task").glob("*/status"))


def processor_times() -> list[float]:
    """The milliseconds that the whole machine has spent outside the kernel, and in it."""
    user, _, kernel = map(int, Path("/proc/stat").read_text().split()[1:4])
    return [ticks * 1000 / os.sysconf("SC_CLK_TCK") for ticks in (user, kernel)]


def beside_peers(world: World) -> Iterator[str]:
    pueued, run = start_pueue(world), world.cwctl("exec", "--detach-after", "60", "--", "true")["id"]
    world.callback(world.time, "tsp", "-K")

    def through_pueue() -> float:
        began = time.perf_counter()
        world.time("pueue", "wait", world.output("pueue", "add", "--print-task-id", "true").strip())
        return (time.perf_counter() - began) * 1000

    [pueue] = in_turns(3, through_pueue)
    world.time("tsp", "-f", "true")
    pids = [world.cwctl("daemon", "status")["pid"], pueued]
    # Long enough for the threads of the last work to retire.
    time.sleep(IDLE_SECONDS + 2)
    before = list(map(wake_ups, pids))
    time.sleep(IDLE_SECONDS)
    ours, theirs = [(wake_ups(pid) - count) / IDLE_SECONDS for pid, count in zip(pids, before)]
    yield row("Idle daemon: wake-ups", ours, "a second", ("pueue", theirs), most=0)
    ours, theirs = [megabytes(pid, "VmRSS") for pid in pids]
    yield row("Idle daemon: resident memory", ours, "MB", ("pueue", theirs), most_ratio=1)
    ours, theirs = [megabytes(pid, "RssAnon") for pid in pids]
    yield row("The same: what is not a file's", ours, "MB", ("pueue", theirs))

    ours, theirs, spooler = in_turns(
        500,
        lambda: world.time("cwctl", "status", run),
        lambda: world.time("pueue", "status"),
        lambda: world.time("tsp", "-s", "0"),
    )
    yield row("`status`", ours, peer=("pueue", theirs), most_ratio=0.6)
    yield row("The same", ours, peer=("task-spooler", spooler))

    def submitted(*words: str) -> list[float]:
        return in_turns(
            ROUNDS, lambda: world.time("cwctl", "exec", "--wait", "--", *words), lambda: world.time("tsp", "-f", *words)
        )

    ours, spooler = submitted("true")
    yield row("Submit `true` and wait", ours, peer=("task-spooler", spooler), most_ratio=3)
    yield row("The same", ours, peer=("pueue", pueue))

    def after_pause(*command: str) -> float:
        time.sleep(PAUSE_SECONDS)
        return world.time(*command)

    ours, spooler = in_turns(
        31, lambda: after_pause("cwctl", "exec", "--wait", "--", "true"), lambda: after_pause("tsp", "-f", "true")
    )
    yield row("The same after a pause, with a new keeper", ours, peer=("task-spooler", spooler))
    earlier = processor_times()
    in_turns(ROUNDS, lambda: world.time("cwctl", "exec", "--wait", "--", "true"))
    user, kernel = [(now - then) / ROUNDS for now, then in zip(processor_times(), earlier)]
    yield row("The same: CPU time in the kernel, on all cores", kernel, peer=("outside it", user))
    ours, spooler = submitted("echo", "hello")
    yield row("Submit `echo hello`, wait, and show its output", ours, peer=("task-spooler", spooler))

    def floor(files: int) -> float:
        """What no design with a keeper and a journal can spare: three processes, and two syncs."""
        began = time.perf_counter()
        folder = tempfile.mkdtemp(dir=".") if files else ""
        for name in range(files):
            os.close(os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT))
        if files:
            # As a run's `status.json` is, when it ends.
            os.replace(f"{folder}/0", f"{folder}/1")
        for command in [("cwctl", "--version"), ("cwctld", "--version"), ("true",)]:
            world.time(*command)
        for _ in range(2):
            os.write(journal, bytes(2000))
            os.fdatasync(journal)
        return (time.perf_counter() - began) * 1000

    journal = os.open("journal", os.O_WRONLY | os.O_CREAT)
    least, with_files, spooler = in_turns(
        300, lambda: floor(0), lambda: floor(RUN_FILES), lambda: world.time("tsp", "-f", "true")
    )
    os.close(journal)
    yield row("Its floor: starting `cwctl`, `cwctld` and `true`, and two syncs", least, peer=("task-spooler", spooler))
    yield row("The same, and making a run's files, empty", with_files, peer=("task-spooler", spooler))


def exit_to_wake(world: World) -> Iterator[str]:
    """From closing the pipe that `cat` reads, to the reply to a wait."""
    daemon, times = world.connect(), []
    os.mkfifo("gate")
    for _ in range(500):
        run = daemon.call("run.exec", command=["cat", "gate"], cwd=str(world.work), env=world.env)
        daemon.send("run.wait", runs=[run["id"]])
        with open("gate", "wb"):
            time.sleep(0.01)
            began = time.perf_counter()
        daemon.receive()
        times.append((time.perf_counter() - began) * 1000)
    yield row("A command's exit to its waiter: median", median(times), most=3)
    yield row("The same: 99th percentile", percentile_99(times), most=10)
