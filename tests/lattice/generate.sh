#!/usr/bin/env bash
# generate.sh few|many|physics
# shellcheck source=tests/lattice/common.sh
source "$(dirname "$0")/common.sh"

chain=(generate --dims "4,2,2,6" --beta 5.7 --sweeps 5 --seed 11)

# Every grid and backend compares with one record of the standard output and of the file's hash.
check() {
    run_on "$1" "${chain[@]}" --out field
    sha256sum field >>out
    same_as "$expected/generate.txt"
}

# agrees VALUE ERROR LARGEST_ERROR: within four joint standard errors, and not for want of precision.
agrees() {
    cat out
    awk -v value="$1" -v error="$2" -v largest="$3" '
        $1 == "mean_plaquette" { good = $3 > 0 && $3 < largest && ($2 - value) ^ 2 < 16 * ($3 ^ 2 + error ^ 2) }
        END { exit !good }' out || fail "$last_run disagrees with $1 +- $2"
}

case $1 in
few)
    check 1,1,1,1
    check 1,2,1,1
    COMM_SHM=0 check 1,1,1,2
    run 2 plaquette field
    has_line 'checksum ok'
    sed -n '/^END_HEADER/q; s/^PLAQUETTE =/plaquette/p; s/^LINK_TRACE =/link_trace/p' field | close_to 1e-14

    cp field before
    refused 'must be even' 2 generate --dims 4,4,4,3 --beta 6 --sweeps 1 --out field
    refused 'nowhere/field: cannot write it' 2 "${chain[@]}" --out nowhere/field
    refused 'not a regular file' 2 "${chain[@]}" --out .
    same_as before field
    [[ $(echo field*) == field ]] || fail "a draft was left behind"
    run 2 "${chain[@]}" --seed 12 --out field
    ! cmp -s before field || fail "the seed changes nothing"

    # At strong coupling the plaquette is β/18 + β²/216, up to terms in β⁴.
    run 1 generate --dims 4,4,4,4 --beta 1 --sweeps 30 --out field
    agrees 0.0602 0.0001 0.003
    ;;
many)
    for grid in 3,1,1,1 1,1,1,4 2,2,1,1 1,2,2,3 2,2,2,2; do
        check "$grid"
    done
    COMM_LOOPBACK=1 check 1,1,1,1
    COMM_RANKS_PER_HOST=2 check 2,1,1,2
    ;;
physics) # against MILC's su3_ora
    run 2 generate --dims 8,8,8,8 --beta 6.0 --sweeps 300 --out field
    agrees 0.5941 0.0002 0.0005
    run 2 generate --dims 8,8,8,8 --beta 5.7 --sweeps 300 --out field
    agrees 0.5495 0.0004 0.001
    ;;
*) exit 2 ;;
esac
