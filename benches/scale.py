"""Many runs: live, queued and ended."""

import os
import select
import selectors
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from socket import SHUT_RDWR
from statistics import mean, median
from typing import Any

from world import Connection, World, in_turns, megabytes, percentile_99, row


def submit(world: World, number: int, **params: object) -> list[Any]:
    daemon = Connection(world.root)
    return [daemon.call("run.exec", cwd=str(world.work), env=world.env, **params)["id"] for _ in range(number)]


def keepers(world: World) -> Iterator[str]:
    daemon = world.connect()
    pids = [daemon.call("run.status", run=run)["keeper"]["pid"] for run in submit(world, 20, command=["cat"])]
    yield row(
        "A keeper of 20: proportional memory", mean(megabytes(it, "Pss", "smaps_rollup") for it in pids), "MB", most=1
    )


@contextmanager
def subscribers(world: World, number: int) -> Iterator[None]:
    """They read all that comes, while a command is run ten times a second."""
    ready = selectors.DefaultSelector()
    connections = [Connection(world.root) for _ in range(number)]
    for it in connections:
        it.call("events.subscribe")
        ready.register(it.socket, selectors.EVENT_READ)

    def read() -> None:
        while True:
            for key, _ in ready.select():
                os.read(key.fd, 1 << 16)

    def stir() -> None:
        while submit(world, 1, command=["true"]):
            time.sleep(0.1)

    helpers = [get_context("fork").Process(target=it) for it in (read, stir)]
    try:
        for helper in helpers:
            helper.start()
        yield
    finally:
        for helper in helpers:
            helper.kill()
            helper.join()


def live_runs(world: World) -> Iterator[str]:
    world.cwctl("queue", "--commands", "1010")
    run = submit(world, 1000, command=["cat"], group="crowd")[0]

    def status(work: str) -> Iterator[str]:
        os.sync()
        times, bare = [], []
        for _ in range(3000):
            times.append(world.time("cwctl", "status", run))
            bare.append(world.time("true"))
        yield row(f"`status` beside {work}: median", median(times), peer=("`true`", median(bare)))
        yield row("The same: 99th percentile", percentile_99(times), peer=("`true`", percentile_99(bare)), most=5)

    with subscribers(world, 100):
        yield from status("1,000 live runs and 100 subscribers")
    submit(world, 10_010, command=["cat"], group="crowd")
    yield from status("1,010 live and 10,000 queued runs")
    pid = world.cwctl("daemon", "status")["pid"]
    yield row("With those: the daemon's memory", megabytes(pid, "VmRSS"), "MB")
    death = os.pidfd_open(pid)
    os.kill(pid, signal.SIGKILL)
    select.select([death], [], [])
    yield row("With those: the first answer after `kill -9`", world.time("cwctl", "status", run))
    yield row("With those: stopping them all", world.time("cwctl", "stop", "--group", "crowd"))


def ended_runs(world: World) -> Iterator[str]:
    """Beside an empty root, or one with just the page of runs that there must be to show."""
    with World() as empty, World() as fresh:
        empty.connect()
        runs = {}
        for it, number in ((fresh, 52), (world, 100_000)):
            pid, began = it.connect().call("daemon.status")["pid"], time.perf_counter()
            with ThreadPoolExecutor() as pool:
                jobs = [pool.submit(submit, it, number // 4, command=["true"], detachAfterSeconds=60) for _ in range(4)]
                runs[it] = min(job.result()[0] for job in jobs)
        yield row("Running 100,000 commands, four at a time", number / (time.perf_counter() - began), "a second")
        yield row("The same: the daemon's peak memory", megabytes(pid, "VmHWM"), "MB")

        def start_up(it: World) -> float:
            # The time depends on how full the journal's last segment is, so each round has another fill.
            if it is world:
                submit(it, 1, command=["true"], detachAfterSeconds=60)
            it.cwctl("daemon", "stop")
            return it.time("cwctl", "lease", "list")

        def status(it: World) -> float:
            return it.time("cwctl", "status", runs[it])

        def page(it: World) -> float:
            return it.time("cwctl", "list")

        def compare(work: str, rounds: int, measure: Callable[[World], float], other: World) -> str:
            ours, theirs = in_turns(rounds, lambda: measure(world), lambda: measure(other))
            name = "an empty root" if other is empty else "52 runs"
            return row(f"100,000 ended runs: {work}", ours, peer=(name, theirs), most_ratio=1.5)

        yield compare("start-up", 51, start_up, empty)
        yield compare("`status`", 300, status, fresh)
        yield compare("`list`", 300, page, fresh)
        yield compare("`list`", 300, page, empty)


def deaf_client(world: World) -> Iterator[str]:
    """It asks for a large page of a log as often as the daemon lets it, and reads nothing."""
    run = world.cwctl("exec", "--detach-after", "60", "--", "sh", "-c", "yes | head -c 8000000")["id"]
    deaf, pid = world.connect(), world.cwctl("daemon", "status")["pid"]
    alone = median(world.time("cwctl", "status", run) for _ in range(300))
    deaf.socket.settimeout(2)
    with suppress(TimeoutError):
        while True:
            deaf.send("run.logs", run=run)
    yield row("A client that sends and never reads: the daemon's peak memory", megabytes(pid, "VmHWM"), "MB", most=30)
    beside = median(world.time("cwctl", "status", run) for _ in range(300))
    yield row("The same: another client's `status`", beside, peer=("without it", alone), most_ratio=1.2)
    deaf.socket.shutdown(SHUT_RDWR)
