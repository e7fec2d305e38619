"""Checkpoints of 100 MB in entries of 2 KB, with escapes and accents, as each of the three agents writes them."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial

from agents import BRANCH
from world import TOOLS, World, in_turns, row

BYTES = 100_000_000
TIME = {"timestamp": "2026-01-01T00:00:00.000Z"}
TEXT = 'Voilà, l\'été:\n\tlet näme = "a\\b"; // naïve — 日本\n' * 26
Entries = Iterator[dict[str, object]]


def pi(cwd: str, turn: int) -> Entries:
    if turn == 0:
        yield {"type": "session", "version": 3, "id": "bench", "cwd": cwd}
    tokens = dict.fromkeys(["input", "output", "cacheRead", "cacheWrite"], 0)
    usage = tokens | {"totalTokens": 0, "cost": tokens | {"total": 0}}
    reply = {"role": "assistant", "provider": "mock", "model": "writer", "stopReason": "stop", "usage": usage}
    said = {"content": [{"type": "text", "text": TEXT}], "timestamp": 0}
    before = f"turn{turn - 1}" if turn else None
    yield {"type": "message", "id": f"ask{turn}", "parentId": before, "message": {"role": "user"} | said}
    yield {"type": "message", "id": f"turn{turn}", "parentId": f"ask{turn}", "message": reply | said}


def claude(cwd: str, turn: int) -> Entries:
    common = {"isSidechain": False, "cwd": cwd, "sessionId": "bench", "version": "2.1.0", "gitBranch": "main"}
    content = [{"type": "text", "text": TEXT}]
    reply = {"id": f"m{turn}", "role": "assistant", "model": "writer", "stop_reason": "end_turn", "content": content}
    before = f"turn{turn - 1}" if turn else None
    yield (
        common
        | {"parentUuid": before, "type": "user", "message": {"role": "user", "content": content}}
        | {"uuid": f"ask{turn}"}
    )
    yield common | {"parentUuid": f"ask{turn}", "type": "assistant", "message": reply, "uuid": f"turn{turn}"}


def codex(cwd: str, turn: int) -> Entries:
    if turn == 0:
        yield {"type": "session_meta", "payload": {"id": "bench", "cwd": cwd, "history_mode": "paginated"}}
    own = {"turn_id": f"turn{turn}"}
    yield {"type": "event_msg", "payload": {"type": "task_started"} | own}
    for role, kind in [("user", "UserMessage"), ("assistant", "AgentMessage")]:
        content = [{"type": "text", "text": TEXT}]
        yield {"type": "response_item", "payload": {"type": "message", "role": role, "content": content}}
        item = {"type": kind, "id": f"{role}{turn}", "content": content}
        yield {"type": "event_msg", "payload": {"type": "item_completed", "item": item} | own}
    yield {"type": "event_msg", "payload": {"type": "task_complete", "last_agent_message": TEXT} | own}


def write(world: World, entries: Callable[[str, int], Entries]) -> tuple[str, str]:
    """Returns the file, and its last turn."""
    path, turn, lines = world.home / f"{entries.__name__}.jsonl", 0, 0
    with path.open("wb") as file:
        while file.tell() < BYTES:
            for entry in entries(str(world.work), turn):
                ordinal = {"ordinal": lines} if entries is codex else {}
                file.write(
                    json.dumps(TIME | ordinal | entry, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"
                )
                lines += 1
            turn += 1
    return str(path), f"turn{turn - 1}"


def small_entries(world: World) -> Iterator[str]:
    library = TOOLS / "pi/node_modules/@earendil-works/pi-coding-agent/dist/index.js"
    sessions = [write(world, entries) for entries in (pi, claude, codex)]
    world.connect()

    def pin(source: str, turn: str) -> float:
        shutil.rmtree("pinned", ignore_errors=True)
        os.sync()
        return world.time("cwctl", "checkpoint", "--entry", turn, "--source", source, "--dest", "pinned")

    source, last = sessions[0]
    node = ["node", "--input-type=module", "-e", BRANCH.replace("plan", last), str(library), source]
    theirs, *ours = in_turns(5, lambda: world.time(*node), *(partial(pin, *session) for session in sessions))
    for name, took in zip(["Pi", "Claude Code", "Codex"], ours):
        work = f"Checkpoint of 100 MB in entries of 2 KB: {name}"
        yield row(work, took, peer=("`SessionManager` on Pi's", theirs), most_ratio=1 / 7)
