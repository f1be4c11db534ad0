#!/bin/sh
# A recording by latcomm 0.1.0, which every later release must read. Argument: latcomm.
# shellcheck source=tests/trace/common.sh
. "$(dirname "$0")/common.sh"

exits 0 "$latcomm" timeline "$here/version_1" --out timeline.json
grep -q '"bytes": *123' timeline.json || fail "the timeline lacks a recorded message"
exits 0 "$latcomm" replay "$here/version_1" --csv
prints out "^alltoallv,"
