# shellcheck shell=sh
# What the tests of recordings and traces share. They run in the scratch directory.
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/tools/common.sh
. "$here/../tools/common.sh"
cd "$scratch"

# on RANKS COMMAND...
on() {
    count=$1
    shift
    # shellcheck disable=SC2086 # the launcher has arguments
    if [ "${LAUNCHER-}" ]; then $LAUNCHER "$count" "$@"; else COMM_RANKS=$count "$@"; fi
}

needs() {
    command -v "$1" >/dev/null || { echo "$1 is not installed" && exit 77; }
}

# simgrid_replays RANKS LIST
simgrid_replays() {
    exits 0 smpirun -np "$1" -platform "$here/cluster.xml" -replay "$2"
    prints err 'Simulation time'
}
