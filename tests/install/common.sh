# shellcheck shell=bash disable=SC2034
# Sourced by the tests that use latcomm as a user would. It moves to $work, an empty directory outside the checkout.
# In a test from comm_add_installed_test, $prefix is the installed package, which is shared and must not be changed.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
[[ ! ${PREFIX_LINK-} ]] || prefix=$(realpath -e "$PREFIX_LINK")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# What a serial loop with a correctly rounded sum gives for examples/first.c and heat.c.
first_result='norm2 0.012614874155842708'
heat_result='heat 16424.660209408179'

fail() {
    echo "$*"
    exit 1
}

# launch PROGRAM RANKS
launch() {
    # shellcheck disable=SC2086 # the launcher is a command with its flags
    COMM_RANKS=$2 ${LAUNCHER:+$LAUNCHER $2} "$1"
}

# expect OUTPUT PROGRAM [RANKS] checks what the program prints, on two ranks by default.
expect() {
    local output
    output=$(launch "$2" "${3:-2}")
    [[ $output == "$1" ]] || fail "$2 on ${3:-2} ranks printed \"$output\" instead of \"$1\""
}

# make_project SOURCE_DIR BUILD_DIR [CMAKE_FLAG...]
make_project() {
    { cmake -S "$1" -B "$2" "${@:3}" && cmake --build "$2" --parallel "$(nproc)"; } &>log || fail "$(tail -n 60 log)"
}
