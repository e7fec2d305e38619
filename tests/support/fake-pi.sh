#!/usr/bin/env bash
# A fake Pi that runs its assignment as a shell script, with the functions below. As a handoff's
# summariser or verifier, it runs FAKE_SUMMARY or FAKE_VERIFIER, and to split a plan FAKE_SPLIT.
# Told only to go on, it runs FAKE_GO_ON. As a job's reviewer it runs FAKE_REVIEW, with `task` set,
# and in a task that its board has added, FAKE_ADDED.
# shellcheck disable=SC2034,SC2317,SC2329 # The assignment uses them.

if [[ $1 == --help ]]; then
  echo "--fork --session-id --session-dir --name --provider --model --thinking --tools --mode --print --no-mcp"
  exit
fi

if [[ $* == *"--mode rpc"* || $1 == --version ]]; then
  echo '{"type":"response","command":"get_available_models","data":{"models":[{"provider":"mock","id":"writer"}'"${FAKE_MORE_MODELS:-}"']}}'
  exit
fi

arguments=("$@")
thinking=off
while (($#)); do
  case $1 in
    --fork) history=$2 ;;
    --session) session=$2 ;;
    --session-id) session_id=$2 ;;
    --session-dir) sessions=$2 ;;
    --model) model=$2 ;;
    --thinking) thinking=$2 ;;
  esac
  shift
done
if [[ $session ]]; then
  session_id=again-$$
elif session=$sessions/$session_id.jsonl && [[ $history ]]; then
  cat "$history" >"$session"
else
  echo "{\"type\":\"session\",\"version\":3,\"id\":\"$session_id\"}" >"$session"
fi
entries=0

# message TEXT STOP_REASON. With $thinking empty it has no level, as in older builds.
message() {
  printf '{"role":"assistant","content":[{"type":"text","text":"%s"}],"stopReason":"%s","provider":"mock","model":"%s",%s"usage":{"input":10,"output":5,"totalTokens":15,"cost":{"total":0.25}}}' \
    "$1" "${2:-stop}" "$model" "${thinking:+\"thinkingLevel\":\"$thinking\",}"
}
save() { echo "{\"type\":\"message\",\"id\":\"$session_id-$((++entries))\",\"message\":$(message "$@")}" >>"$session"; }
emit() { echo "{\"type\":\"message_end\",\"message\":$(message "$@")}"; }
reply() { save "$@" && emit "$@"; }
settle() { echo '{"type":"agent_settled","aborted":false}'; }
finish() { reply "${1:-Result: ready for review}" && settle; }
# refuse TEXT: its provider turns it away with these words.
refuse() {
  local error="{\"role\":\"assistant\",\"stopReason\":\"error\",\"errorMessage\":\"$1\",\"provider\":\"mock\",\"model\":\"$model\"}"
  echo "{\"type\":\"message_end\",\"message\":$error}"
  settle
  exit
}
hang() { exec sleep 1000; }

prompt=$(cat)
if [[ $prompt == "Go on with your assignment"* ]]; then
  eval "${FAKE_GO_ON:-finish}"
  exit
fi
if [[ $prompt == "You are a reviewer."* ]]; then
  task=$(sed -n '/^Task: /{s///p;q}' <<<"$prompt")
  eval "${FAKE_REVIEW:-finish 'Verdict: accept'}"
  exit
fi
if grep -qE '^Task: (fix|merge|pr)-[0-9]+$' <<<"$prompt"; then
  eval "${FAKE_ADDED:-finish}"
  exit
fi
case $(grep -m1 '^Role: ' <<<"$prompt") in
  "Role: summary") eval "${FAKE_SUMMARY:-finish THE-SUMMARY}" ;;
  "Role: split") eval "$FAKE_SPLIT" ;;
  "Role: verifier") eval "${FAKE_VERIFIER:-finish}" ;;
  *) eval "$(sed -n '/^<assignment>$/,/^<\/assignment>$/p' <<<"$prompt" | sed '1d;$d')" ;;
esac
