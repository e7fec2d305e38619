"""Runs the benchmarks that are named, or all, and prints a Markdown table."""

import sys

import agents
import board
import commands
import levels
import machines
import plans
import room
import scale
import sessions
from world import World

# Those that make many small files come before those that delete many, which slows a file system down.
ALL = {
    "dirty": board.dirty_files,
    "commands": commands.beside_peers,
    "wake": commands.exit_to_wake,
    "board": board.in_order,
    "next": board.next_task,
    "include": board.included_files,
    "checkpoint": agents.checkpoint,
    "sessions": sessions.small_entries,
    "pi": agents.one_turn,
    "answer": agents.answer,
    "worktree": agents.worktree,
    "landing": agents.landing,
    "list": plans.long_list,
    "nested": plans.nested_list,
    "room": room.many_files,
    "remote": machines.remote_start,
    "fleet": machines.fleet,
    "keepers": scale.keepers,
    "live": scale.live_runs,
    "deaf": scale.deaf_client,
    "ended": scale.ended_runs,
    "levels": levels.beside_level_3,
}

if unknown := set(sys.argv[1:]) - set(ALL):
    sys.exit(f"There is no benchmark {unknown.pop()}. Use any of: {', '.join(ALL)}.")
print("| Work | cwctl | Beside | Ratio | Target | Met |\n|---|---|---|---|---|---|")
for name in sys.argv[1:] or ALL:
    with World() as world:
        for row in ALL[name](world):
            print(row, flush=True)
