#!/bin/sh
# The rows check their own data; this checks what they print, with a GPU and without.
# shellcheck source=tests/tools/common.sh
. "$(dirname "$0")/common.sh"
number='[0-9]+\.[0-9]+'

exits 1 env CUDA_VISIBLE_DEVICES= "$latcomm" bench --device
prints err '^skipped device_halo: it needs a (GPU|build with CUDA)'
if ! "$latcomm" bench --quick device_halo 2>&1 | grep 'it needs a'; then
    exits 0 "$latcomm" bench --device --quick
    has_lines 5 "^ratio device_(pack|halo|staged|exact|wire) $number\$"
    has_lines 5 '^ratio '
    has_lines 1 "^microseconds device_graph $number\$"
    has_lines 21 "^4\\^4 [xyzt] [0-9]+ B +[0-9]+( +$number){3}\$"
    exits 1 env COMM_DEVICE_COPY=0 "$latcomm" bench --quick device_pack
    prints err "times the route 'device', but the plan takes 'staged'"
else
    exit 77
fi
