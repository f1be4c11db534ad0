# shellcheck shell=sh
# What the tests of the latcomm command share. $1 is the command.
set -eu
latcomm=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
    echo "FAILED: $*"
    cat "$scratch/out" "$scratch/err"
    exit 1
}

# exits CODE COMMAND...: runs it, and keeps its output for `prints`.
exits() {
    expected=$1 code=0
    shift
    "$@" >"$scratch/out" 2>"$scratch/err" || code=$?
    [ "$code" = "$expected" ] || fail "$* exited with $code, not $expected"
}

# prints out|err PATTERN
prints() {
    grep -Eq -- "$2" "$scratch/$1" || fail "no line of standard $1 matches $2"
}

# has_lines COUNT PATTERN: on standard output.
has_lines() {
    [ "$(grep -Ec -- "$2" "$scratch/out")" = "$1" ] || fail "expected $1 lines that match $2"
}

# refuses PATTERN ARGUMENT...: a usage error.
refuses() {
    pattern=$1
    shift
    exits 2 "$latcomm" "$@"
    prints err "$pattern"
    has_lines 0 .
}
