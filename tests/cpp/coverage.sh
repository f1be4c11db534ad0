#!/usr/bin/env bash
# Checks the C++ headers against the record of the API: they use every function and options struct of comm.h, but for
# those listed here. Members and constants can't drift, since C++ uses those of C.
set -euo pipefail
export LC_ALL=C
cd "$(dirname "$0")/../.."

left_to_c=(
    comm_version comm_route_name comm_exact_path comm_backend_single # they can't fail, and own nothing
    comm_placement_{coords_of,rank_of,exchange,messages}             # arithmetic on plain structs, for planning tools
    comm_face comm_{adopt,export}_fint                               # for other languages
    comm_halo_abandon_keeping_ghosts comm_kept_ghosts_free           # likewise
    comm_exact_add_float                                             # a float converts to a double exactly
    comm_set_idle_hook                                               # for layers such as libqmp
    comm_backend_t                                                   # a backend is written in C
)

names() {
    grep -ohE '\bcomm_\w+' | sort -u
}

recorded=$(awk -F '\t' '$1 == "function" { print $2 } $1 == "member" && sub(/\.size$/, "", $2) { print $2 }' \
    tests/layout/api.txt | sort -u)
in_scope=$(comm -12 <(echo "$recorded") <(cpp -Iinclude include/comm.h | names))
used=$(for header in include/comm/*.hpp; do cpp -fpreprocessed -x c++ "$header"; done | names)
if ! diff <(printf '%s\n' "${left_to_c[@]}" | sort) <(comm -23 <(echo "$in_scope") <(echo "$used")); then
    echo "Wrap each name marked > in include/comm/*.hpp, or list it in $0. Take those marked < off that list."
    exit 1
fi
