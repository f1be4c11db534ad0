#!/usr/bin/env bash
# Usage: early.sh PROGRAM SETTINGS.... Fails at each point in turn, on the routes that each word of settings gives:
# the sentence is logged, and the exit code is 1.
set -u
failed=0

# try SETTINGS POINT RANK
try() {
    local output code
    # shellcheck disable=SC2086 # the settings are several words, and the launcher is a command with its flags
    output=$(env $1 COMM_RANKS=2 timeout 60 ${LAUNCHER:+$LAUNCHER 2} "$program" "$2" "$3" 2>&1)
    code=$?
    if [[ $code != 1 || $(grep -c 'no convergence' <<<"$output") != 1 || $output == *Sanitizer* ]]; then
        printf 'point %s on rank %s with %s: exit code %s and:\n%s\n' "$2" "$3" "$1" "$code" "$output"
        return 1
    fi
}

# Rank 0 logs sooner than the others, so the two ranks take turns to fail.
program=$1
rank=0
for settings in "${@:2}"; do
    jobs=()
    for point in {0..10}; do
        rank=$((1 - rank))
        try "$settings" "$point" "$rank" &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do wait "$job" || failed=1; done
done
exit $failed
