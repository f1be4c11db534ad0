#!/usr/bin/env bash
# Usage: early.sh PROGRAM. Fails at each point in turn, on each route: the sentence is logged, and the exit code is 1.
set -u
failed=0

# try SETTINGS POINT
try() {
    local output code
    # shellcheck disable=SC2086 # the settings are several words, and the launcher is a command with its flags
    output=$(env $1 COMM_RANKS=2 timeout 60 ${LAUNCHER:+$LAUNCHER 2} "$program" "$2" 2>&1)
    code=$?
    if [[ $code != 1 || $(grep -c 'no convergence' <<<"$output") != 1 || $output == *Sanitizer* ]]; then
        printf 'point %s with %s: exit code %s and:\n%s\n' "$2" "$1" "$code" "$output"
        return 1
    fi
}

program=$1
for settings in COMM_SHM=1 COMM_SHM=0 'COMM_RANKS_PER_HOST=1 COMM_PROGRESS=1'; do
    jobs=()
    for point in {0..10}; do
        try "$settings" "$point" &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do wait "$job" || failed=1; done
done
exit $failed
