# shellcheck shell=bash
# Sourced by every test here. CTest sets LATTICE, FIXTURE, and LAUNCHER, which is empty on the single backend.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
expected=$here/expected
read -ra launcher <<<"${LAUNCHER:-}"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export expected LC_ALL=C
export OMPI_MCA_odls_base_sigkill_timeout=0 # or Open MPI idles for seconds after each job that fails

fail() {
    echo "FAILED: $*"
    tail -n 20 out err
    exit 1
}

# launch RANKS ARGUMENTS...: standard output goes to the file `out`, and standard error to `err`.
launch() {
    last_run="$1 rank(s): lattice ${*:2}"
    if ((${#launcher[@]})); then
        timeout 300 "${launcher[@]}" "$1" "$LATTICE" "${@:2}" >out 2>err </dev/null
    else
        COMM_RANKS=$1 timeout 300 "$LATTICE" "${@:2}" >out 2>err </dev/null
    fi
}

run() {
    launch "$@" || fail "$last_run exited with $?"
    ! grep -q '^latcomm' err || fail "$last_run made the library complain"
}

# run_on GRID ARGUMENTS...
run_on() {
    run $((${1//,/*})) "${@:2}" --grid "$1"
}

# refused PATTERN RANKS ARGUMENTS...: exit code 1, no results, and one message in the whole job.
refused() {
    local code=0
    launch "${@:2}" || code=$?
    ((code == 1)) || fail "$last_run exited with $code, not 1"
    [[ ! -s out ]] || fail "$last_run printed results"
    [[ $(grep -Ec '^(lattice|latcomm)' err) == 1 ]] || fail "$last_run did not give exactly one message"
    grep -Eq "^lattice: .*$1" err || fail "$last_run did not say: $1"
}

has_line() {
    grep -Eqx "$1" out || fail "$last_run printed no line: $1"
}

same_as() {
    cmp -s "$1" "${2:-out}" || fail "$last_run differs from $1"
}

# close_to TOLERANCE <LINES: each line "NAME VALUE" is in `out`; relative for the pion, and absolute otherwise.
close_to() {
    awk -v tolerance="$1" '
        { value = $NF; $NF = "" }
        FILENAME == "out" { if (value ~ /^-?[0-9]/) found[$0] = value; next }
        {
            checked++
            error = ($0 in found) ? (found[$0] - value) / ($1 == "pion" ? value : 1) : 1e300
            if (error > tolerance || -error > tolerance) { print $0 "should be " value; wrong = 1 }
        }
        END { exit wrong || !checked }' out - || fail "$last_run gave wrong values"
}

# make_file FORMAT X Y Z T: a gauge file named after its format.
make_file() {
    "$FIXTURE" "$@" >"./$1"
}
