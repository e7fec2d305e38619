"""Runs on another machine, which is a real sshd on loopback, and the core under a large pool."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from agents import large_checkout
from world import PROJECT, World, in_turns, row


def serve_ssh(world: World) -> None:
    """Adds the machine `big`, which has a home of its own."""
    far = world.home / "far"
    far.mkdir()
    for key in ["host", "user"]:
        world.output("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", str(far / key))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (far / "known").write_text(f"[127.0.0.1]:{port} {(far / 'host.pub').read_text()}")
    (far / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {far}/host\nAuthorizedKeysFile {far}/user.pub\nPidFile none\n"
        f"StrictModes no\nPasswordAuthentication no\nPermitUserRC no\nLogLevel INFO\n"
        f"SetEnv HOME={far} PATH={world.env['PATH']}\n"
    )
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    command = ["/usr/sbin/sshd", "-D", "-e", "-f", str(far / "sshd_config")]
    server = world.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, env={}))
    world.callback(server.terminate)
    world.callback(world.time, "cwctl", "daemon", "stop", "--runs")
    if server.stderr is None or b"listening" not in server.stderr.readline():
        raise RuntimeError("sshd did not start")
    options = f"-F /dev/null -p {port} -i {far}/user -o UserKnownHostsFile={far}/known"
    world.cwctl("machine", "add", "big", "--ssh", "127.0.0.1", "--ssh-options", options, "--slots", "100")
    # This returns only once the worktrees there are gone.
    world.callback(world.time, "cwctl", "machine", "remove", "big")
    world.callback(world.time, "cwctl", "daemon", "stop", "--runs")


def remote_start(world: World) -> Iterator[str]:
    """From the start of the client until the worker runs. The connection is open, and the commit is there."""
    start = large_checkout(world)
    serve_ssh(world)
    events = world.connect()
    events.call("events.subscribe")

    def until_started(*flags: str) -> float:
        os.sync()
        began = time.perf_counter()
        world.time(*start, "--prompt", "hang", *flags)
        while b'"run.started"' not in events.lines.readline():
            pass
        return (time.perf_counter() - began) * 1000

    def after_a_commit() -> float:
        world.output("sh", "-c", "for it in $(ls d1/s1/* | head -20); do echo $$ >> $it; done; git commit -qam More")
        return until_started("--on", "big")

    yield row("The first start on another machine, 10,000 files", until_started("--on", "big"))
    there, here = in_turns(11, lambda: until_started("--on", "big"), until_started)
    yield row("A warm start there", there, peer=("a local one", here))
    yield row("The same, as the difference", there - here, most=300)
    there, here = in_turns(11, after_a_commit, until_started)
    yield row("The same after a commit to 20 files, as the difference", there - here)


def fleet(_: World) -> Iterator[str]:
    """The core alone, with no disk and no link."""
    test = ["cargo", "test", "--release", "--locked", "-p", "cwctl-core", "--test", "machines", "--", "--nocapture"]
    said = subprocess.check_output(test, cwd=PROJECT, env=os.environ | {"CWCTL_TEST_MACHINES": "200"}, text=True)
    figures = json.loads(said[said.index("{") : said.index("}") + 1])
    yield row("The core with 200 machines and 5,000 tasks: a decision, median", figures["median"])
    yield row("The same: 99th percentile", figures["slow"])
    yield row("The same: all decisions", figures["seconds"], "s")
    yield row("The same: written to the journal", figures["journalMegabytes"], "MB")
