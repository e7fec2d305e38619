"""Checkpoints, workers and worktrees, beside Pi and Git on their own."""

import json
import os
import random
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count, pairwise
from pathlib import Path
from statistics import median
from types import MappingProxyType

from world import PROJECT, TOOLS, World, in_turns, megabytes, percentile_99, row

BRANCH = """
const [library, source] = process.argv.slice(1);
const session = (await import(library)).SessionManager.open(source, process.env.TMPDIR + "/branches");
session.createBranchedSession("plan");
console.log(process.resourceUsage().maxRSS);
"""
ASKING = """
import { appendFileSync } from "node:fs";
export default (pi) =>
  pi.on("tool_call", async (_call, ctx) => {
    while (await ctx.ui.confirm("Go on?", "")) appendFileSync("answered", "y");
  });
"""


def write_session(world: World, size: int) -> str:
    """Questions and answers of about 10 kB each, up to the turn `plan`."""
    path, head = world.home / "session.jsonl", {"timestamp": "2026-01-01T00:00:00.000Z"}
    tokens = dict.fromkeys(["input", "output", "cacheRead", "cacheWrite"], 0)
    usage = tokens | {"totalTokens": 0, "cost": tokens | {"total": 0}}
    reply = {"api": "openai-completions", "provider": "mock", "model": "writer", "stopReason": "stop", "usage": usage}
    content = [{"type": "text", "text": 'let name = "value"; // a line of code\n' * (240 if size else 1)}]
    with path.open("w") as file:
        print(json.dumps({"type": "session", "version": 3, "id": "bench", "cwd": str(world.work)} | head), file=file)
        ids = [None, *(f"e{it}" for it in range(size // 20_450 * 2 + 1)), "plan"]
        for at, (parent, own) in enumerate(pairwise(ids)):
            role = {"role": "assistant"} | reply if at % 2 else {"role": "user"}
            message = role | {"content": content, "timestamp": 0}
            print(json.dumps({"type": "message", "id": own, "parentId": parent, "message": message} | head), file=file)
    return str(path)


def pin(world: World) -> str:
    return str(world.cwctl("checkpoint", "--entry", "plan", "--source", write_session(world, 0))["id"])


def checkpoint(world: World) -> Iterator[str]:
    library = TOOLS / "pi/node_modules/@earendil-works/pi-coding-agent/dist/index.js"
    source, pid = write_session(world, 105_000_000), world.connect().call("daemon.status")["pid"]
    node = ["node", "--input-type=module", "-e", BRANCH, str(library), source]

    def ours() -> float:
        shutil.rmtree("pinned", ignore_errors=True)
        os.sync()
        return world.time("cwctl", "checkpoint", "--entry", "plan", "--source", source, "--dest", "pinned")

    def copy() -> float:
        Path("copy").unlink(missing_ok=True)
        os.sync()
        return world.time("dd", f"if={source}", "of=copy", "bs=256K", "conv=fdatasync")

    small, theirs, plain = in_turns(5, ours, lambda: world.time(*node), copy)
    size = os.path.getsize(source)
    yield row(f"Checkpoint of {size / 1e6:.0f} MB", small, peer=("`SessionManager`", theirs), most_ratio=1 / 7)
    yield row("The same", small, peer=("a synced copy", plain))
    theirs = int(world.output(*node)) * 1024 / 1e6
    yield row("The same: peak memory", megabytes(pid, "VmHWM"), "MB", ("`SessionManager`", theirs), most=40)
    scale = os.path.getsize(write_session(world, 1_000_000_000)) / size
    large, plain = in_turns(5, ours, copy)
    yield row("Checkpoint of 1 GB", large, peer=("in proportion", small * scale), most_ratio=1.2)
    yield row("The same", large, peer=("a synced copy", plain))
    yield row("The same: peak memory", megabytes(pid, "VmHWM"), "MB", most=40)


class Model(BaseHTTPRequestHandler):
    delta: Mapping[str, object] = MappingProxyType({"role": "assistant", "content": "Done."})

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        reason = "stop" if "content" in self.delta else "tool_calls"
        choice = {"index": 0, "delta": dict(self.delta), "finish_reason": reason}
        chunk = json.dumps({"id": "1", "model": "writer", "choices": [choice]})
        head = "HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"
        self.wfile.write(f"{head}data: {chunk}\n\ndata: [DONE]\n\n".encode())


class ToolCaller(Model):
    delta = MappingProxyType({"tool_calls": [{"id": "1", "function": {"name": "ls", "arguments": "{}"}}]})


def serve_model(world: World, handler: type[Model]) -> None:
    model = world.enter_context(HTTPServer(("127.0.0.1", 0), handler))
    threading.Thread(target=model.serve_forever).start()
    world.callback(model.shutdown)
    provider = {"api": "openai-completions", "apiKey": "none", "models": [{"id": "writer"}]}
    settings = {"providers": {"mock": provider | {"baseUrl": f"http://127.0.0.1:{model.server_port}/v1"}}}
    (world.home / ".pi/agent/extensions").mkdir(parents=True)
    (world.home / ".pi/agent/models.json").write_text(json.dumps(settings))


def answer(world: World) -> Iterator[str]:
    """From starting `cwctl answer`, to an extension in the real Pi having the answer."""
    serve_model(world, ToolCaller)
    (world.home / ".pi/agent/extensions/ask.ts").write_text(ASKING)
    os.mkfifo("answered")
    pipe, times = os.open("answered", os.O_RDWR), []
    world.callback(os.close, pipe)
    run = world.cwctl("start", "--checkpoint", pin(world), "--model", "mock/writer", "--prompt", "Go.")["id"]
    daemon = world.connect()
    for _ in range(500):
        daemon.call("run.wait", runs=[run])
        began = time.perf_counter()
        with subprocess.Popen(["cwctl", "answer", run, "--allow"], env=world.env, stdout=subprocess.DEVNULL):
            os.read(pipe, 1)
            times.append((time.perf_counter() - began) * 1000)
    yield row("An answer to a live Pi: median", median(times), most=50)
    yield row("The same: 99th percentile", percentile_99(times), most=50)


def one_turn(world: World) -> Iterator[str]:
    serve_model(world, Model)
    start = ["cwctl", "start", "--checkpoint", pin(world), "--model", "mock/writer", "--prompt", "Go.", "--wait"]
    bare = ["pi", "--fork", str(world.home / "session.jsonl"), "--no-mcp", "--mode", "json", "--print"]
    folder = Path(world.cwctl(*start[1:-1])["runDir"])
    world.cwctl("wait", str(folder))
    own = json.loads((folder / "launcher.json").read_text())["command"]
    own[own.index("rpc") :] = ["json", "--print"]

    def unsupervised() -> float:
        shutil.rmtree(folder / "sessions")
        return world.time(*own, stdin=str(folder / "prompt.md"))

    ours, plain, same = in_turns(
        41,
        lambda: world.time(*start),
        lambda: world.time(*bare, "--provider", "mock", "--model", "writer", "Go."),
        unsupervised,
    )
    yield row("A one-turn Pi run outside Git", ours, peer=("bare Pi", plain), most_ratio=1.03)
    yield row("The same", ours, peer=("bare Pi with the worker's flags and prompt", same), most_ratio=1.03)


def small_checkout(world: World) -> list[str]:
    """Commits what is there. Returns the command that starts the fake worker in a worktree, less its script."""
    (world.home / "bin").mkdir()
    (world.home / "bin/pi").symlink_to(PROJECT / "tests/support/fake-pi.sh")
    (world.home / ".gitconfig").write_text("[user]\nname = bench\nemail = bench@example.invalid\n")
    commit = "git init -qb main && git add -A && git -c gc.auto=0 commit --allow-empty -qm Begin && git gc -q"
    subprocess.run(commit, shell=True, env=world.env, check=True)
    world.cwctl("queue", "--agents", "100")
    return ["cwctl", "start", "--checkpoint", pin(world), "--model", "mock/writer", "--isolation", "worktree"]


def large_checkout(world: World) -> list[str]:
    """The same, with 10,000 files."""
    chance = random.Random(1)
    for at in range(10_000):
        file = Path(f"d{at % 50}/s{at % 7}/f{at}.txt")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(chance.randbytes(chance.randrange(100, 5000)).hex("\n", 20))
    return small_checkout(world)


def worktree(world: World) -> Iterator[str]:
    """Until the worker runs. It then does nothing."""
    start, numbers = large_checkout(world), count()

    def synced(*command: str) -> float:
        os.sync()
        return world.time(*command)

    ours, theirs = in_turns(
        11,
        lambda: synced(*start, "--prompt", "hang"),
        lambda: synced("git", "worktree", "add", f"../plain{next(numbers)}"),
    )
    yield row("A start in a worktree of 10,000 files", ours, peer=("`git worktree add`", theirs), most_ratio=1.3)


def landing(world: World) -> Iterator[str]:
    """A whole run whose worker changes 20 files and commits half of them, its acceptance and its integration."""
    start = large_checkout(world)
    script = (
        "for it in $(ls d1/s1/* | head -10); do echo $$ >> $it; done; git commit -qam Half; touch $$-{0..9}; finish"
    )

    def whole(*flags: str) -> float:
        os.sync()
        took = world.time(*start, "--prompt", script, "--wait", *flags)
        run = world.cwctl("list", "--limit", "1")["runs"][0]["id"]
        return took + world.time("cwctl", "accept", run) + world.time("cwctl", "integrate", run)

    guarded, unguarded = in_turns(11, whole, lambda: whole("--sandbox", "none"))
    work = "A guarded run in a worktree of 10,000 files, accepted and integrated"
    yield row(work, guarded, peer=("`--sandbox none`", unguarded), most_ratio=1.1)
