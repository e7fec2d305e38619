"""A scratch home and control root, and the means to time what runs in them."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

PROJECT = Path(__file__).resolve().parent.parent
TOOLS = PROJECT / ".tools"


class Connection:
    def __init__(self, root: Path) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(root / "cwctld.sock"))
        self.lines = self.socket.makefile("rb")

    def send(self, method: str, **params: object) -> None:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        self.socket.sendall(json.dumps(request).encode() + b"\n")

    def receive(self) -> Any:
        response = json.loads(self.lines.readline())
        if "error" in response:
            raise RuntimeError(response["error"])
        return response["result"]

    def call(self, method: str, **params: object) -> Any:
        self.send(method, **params)
        return self.receive()


class World(ExitStack):
    def __init__(self, build: Path = PROJECT / "target/release") -> None:
        super().__init__()
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="cwctl-bench-")))
        self.root = self.home / "cwctl"
        self.work = self.home / "work"
        self.work.mkdir()
        programs = ["node/bin", "pi/node_modules/.bin", "pueue/bin"]
        folders = [self.home / "bin", build, *(TOOLS / it for it in programs)]
        git = Path(shutil.which("git") or "/usr/bin/git").parent
        path = ":".join(map(str, [*folders, git, "/usr/bin", "/bin"]))
        home = str(self.home)
        self.env = {"HOME": home, "TMPDIR": home, "PATH": path, "CWCTL_ROOT": str(self.root), "PI_OFFLINE": "1"}
        os.chdir(self.work)
        self.callback(self.time, "cwctl", "daemon", "stop", "--runs")

    def output(self, *command: str) -> str:
        return subprocess.check_output(command, env=self.env, text=True, stdin=subprocess.DEVNULL)

    def cwctl(self, *words: str) -> Any:
        return json.loads(self.output("cwctl", "--json", *words))

    def connect(self) -> Connection:
        self.cwctl("lease", "list")
        return Connection(self.root)

    def time(self, *command: str, stdin: str = os.devnull) -> float:
        """Milliseconds for the whole process, which must succeed."""
        program = shutil.which(command[0], path=self.env["PATH"]) or command[0]
        quiet = [(os.POSIX_SPAWN_OPEN, at, it, os.O_RDWR, 0) for at, it in enumerate([stdin, os.devnull, os.devnull])]
        began = time.perf_counter()
        _, status = os.waitpid(os.posix_spawn(program, command, self.env, file_actions=quiet), 0)
        took = time.perf_counter() - began
        if status:
            raise RuntimeError(f"{command} ended with {os.waitstatus_to_exitcode(status)}")
        return took * 1000


def in_turns(rounds: int, *contestants: Callable[[], float]) -> list[float]:
    """The median of each. They take turns, so that a busy moment costs them all alike."""
    os.sync()
    return [median(times) for times in zip(*[[run() for run in contestants] for _ in range(rounds)])]


def percentile_99(times: list[float]) -> float:
    return sorted(times)[round(len(times) * 0.99) - 1]


def megabytes(pid: int, field: str, file: str = "status") -> float:
    return proc_field(Path(f"/proc/{pid}/{file}"), field) * 1024 / 1e6


def proc_field(file: Path, field: str) -> int:
    return next(int(line.split()[1]) for line in file.read_text().splitlines() if line.startswith(field + ":"))


def figure(value: float, unit: str) -> str:
    return f"{value:,.{0 if value >= 100 or value == 0 else 1 if value >= 2 else 2}f} {unit}"


def row(
    work: str,
    ours: float,
    unit: str = "ms",
    peer: tuple[str, float] | None = None,
    most: float | None = None,
    most_ratio: float | None = None,
) -> str:
    beside, ratio, target, met = "", "", "", None
    if peer:
        beside, ratio = f"{peer[0]} {figure(peer[1], unit)}", f"{ours / peer[1]:.3f}"
    if peer and most_ratio:
        target, met = f"ratio {most_ratio:.3g}", ours / peer[1] <= most_ratio
    elif most is not None:
        target, met = f"{most:g} {unit}", ours <= most
    verdict = {None: "", True: "yes", False: "**no**"}[met]
    return f"| {work} | {figure(ours, unit)} | {beside} | {ratio} | {target} | {verdict} |"
