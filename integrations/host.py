"""A parent host, in the standard library alone: it starts a worker, and hears of its end once.

usage: host.py CHECKPOINT MODEL PROMPT

Run it again after a crash, of its own or of the daemon's. It starts no second worker, and misses no ending.
"""

import hashlib
import json
import os
import socket
import subprocess
import sys
from typing import Any

NAME = "example-host"


class Refusal(Exception):
    """The daemon would not do it."""


def call(method: str, **params: object) -> dict[str, Any]:
    """For calls that are safe to repeat, which all here are."""
    while True:
        # This starts the daemon if none runs. It fails once if it reaches a daemon that is just dying.
        start = ["cwctl", "list", "--limit", "1", "--json"]
        if subprocess.call(start, stdout=subprocess.DEVNULL) != 0:
            subprocess.check_call(start, stdout=subprocess.DEVNULL)
        try:
            daemon = subprocess.check_output(["cwctl", "daemon", "status", "--json"])
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect(json.loads(daemon)["socket"])
                request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
                connection.sendall(json.dumps(request).encode() + b"\n")
                line = connection.makefile("rb").readline()
        except (ConnectionError, FileNotFoundError, subprocess.CalledProcessError):
            continue
        if not line.endswith(b"\n"):
            continue
        response = json.loads(line)
        if error := response.get("error"):
            raise Refusal(f"{error['data']['kind']}: {error['message']}\n{error['data']['hint']}")
        result: dict[str, Any] = response["result"]
        return result


def main(checkpoint: str, model: str, prompt: str) -> int:
    key = hashlib.sha256(json.dumps([checkpoint, model, prompt]).encode()).hexdigest()
    work = {"checkpoint": checkpoint, "model": model, "prompt": prompt, "isolation": "worktree"}
    run = call("run.start", **work, owner=NAME, idempotencyKey=key, env=dict(os.environ))
    print("started", run["id"], flush=True)
    while True:
        has_ended = run["state"] not in ("queued", "running", "unreachable")
        inbox = call("inbox.read", consumer=NAME, owner=NAME, timeoutSeconds=0 if has_ended else 3600)
        for item in inbox["items"]:
            print(item["text"], flush=True)
        # Only now that they are dealt with.
        call("inbox.acknowledge", consumer=NAME, cursor=inbox["cursor"])
        if has_ended:
            return 0 if run["state"] in ("finished-unreviewed", "accepted") else 1
        run = call("run.status", run=run["id"])


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    try:
        sys.exit(main(*sys.argv[1:]))
    except Refusal as refusal:
        sys.exit(str(refusal))
