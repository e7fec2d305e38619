#!/bin/sh
# Runs the pinned Pi. Each test's daemon asks for `--help`, on which Pi spends as long as on a whole turn,
# so that answer is the one that Pi gave when it was installed.
if [ "$*" = --help ] && command -v node >/dev/null; then
  exec cat "${0%/*}/../pi/help.txt"
fi
exec "${0%/*}/../pi/node_modules/.bin/pi" "$@"
