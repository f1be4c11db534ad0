#!/usr/bin/env bash
# usage: settings.sh QMP_CASES    latcomm's settings reach a QMP program, unless COMM_QMP_PLAIN keeps them away.
# shellcheck disable=SC2086 # the launcher is several words
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export COMM_STATS=1 COMM_TRACE=$work/trace

fail() {
    echo "$1, after: $output" && exit 1
}

output=$(COMM_QMP_PLAIN=1 $LAUNCHER 2 "$1" nested_multiples 2>&1)
[[ $output != *latcomm:* && ! -e $COMM_TRACE ]] || fail "COMM_QMP_PLAIN left statistics or the trace on"
output=$($LAUNCHER 2 "$1" nested_multiples 2>&1)
[[ $output == *statistics*route*shm* ]] || fail "no statistics name shared memory"
[[ -s $COMM_TRACE/rank-1.events ]] || fail "there is no trace"

# Threads share one set of statistics and one recording, also while they wait at the same time.
for case in threads no_wait_blocks_other_threads; do
    rm -r "$COMM_TRACE"
    output=$(QMP_CASES_THREADED=1 $LAUNCHER 2 "$1" $case 2>&1) || fail "$case failed"
    [[ $output == *statistics* && $output != *statistics*statistics* ]] || fail "$case didn't log exactly one table"
    [[ $(ls "$work") == trace ]] || fail "$case made several recordings"
done
