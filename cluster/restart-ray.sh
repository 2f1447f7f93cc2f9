#!/usr/bin/env bash
# `ray start` with these flags, after ending the Ray that this script started before. `ray stop` would end every Ray
# of this user's on the machine.
set -euo pipefail
state=$HOME/.ray/decode-ray
mkdir -p "$state"
if pid=$(cat "$state/pid" 2>/dev/null) && grep -qa -- --block "/proc/$pid/cmdline" 2>/dev/null; then
    kill "$pid"
    while grep -qa -- --block "/proc/$pid/cmdline" 2>/dev/null; do sleep 0.2; done
fi
: >"$state/log"
nohup ray start --block "$@" >>"$state/log" 2>&1 </dev/null &
echo $! >"$state/pid"
until grep -q "Ray runtime started" "$state/log"; do
    kill -0 $! 2>/dev/null || { cat "$state/log" >&2; exit 1; }
    sleep 0.2
done
