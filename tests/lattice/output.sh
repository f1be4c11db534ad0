#!/usr/bin/env bash
# output.sh: what `generate --out` does to the place that it names, and how the command writes. It runs the command
# with watch_writes.c linked in.
# output.sh stripes: a large file is written in whole pages, by one rank of each host.
# output.sh full_disk: a disk without room is found before the first sweep.
if [[ ${1-} == full_disk ]]; then
    if ! unshare --map-root-user --mount mount -t tmpfs none /tmp 2>/dev/null; then
        echo "this system allows no private mounts"
        exit 77
    fi
    exec unshare --map-root-user --mount bash "$0" in_namespace
fi
# shellcheck source=tests/lattice/common.sh
source "$(dirname "$0")/common.sh"

small=(generate --dims "4,2,2,6" --beta 5.7 --sweeps 1)

# refused_first PATTERN FILE: before any sweep, and without leaving a draft.
refused_first() {
    refused "$1" 2 "${small[@]}" --out "$2"
    ! grep -q '^sweep' err || fail "$last_run ran its sweeps first"
    [[ -z $(find . -name '*.part*') ]] || fail "$last_run left a draft"
}

if [[ ${1-} == in_namespace ]]; then
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    mkdir disk
    mount -t tmpfs -o size=16k none disk
    trap 'umount "$scratch/disk"; rm -rf "$scratch"' EXIT
    refused_first 'disk/field: cannot write it: no room for its 55[0-9]{3} bytes: No space' disk/field
    exit
fi

if [[ ${1-} == stripes ]]; then
    # Three stripes, on two hosts whose sites alternate within every page. Release 0.1.0 wrote the same bytes.
    large=(generate --dims "10,12,8,16" --beta 5.7 --sweeps 1 --out large)
    : >writes
    COMM_RANKS_PER_HOST=1 run_on 2,1,1,1 "${large[@]}"
    [[ $(sha256sum <large) == "e199ed82f1ed24bcf4857482861674ffb8843e17fc47a903817f2125d773f8df  -" ]] || fail "$last_run wrote other bytes"
    awk -v size="$(wc -c <large)" '
        $1 == "pwrite" { bad += $2 % 65536 || ($3 % 65536 && $2 + $3 != size); total += $3; if (!seen[$4]++) writers++ }
        END { exit bad || total != size || writers != 2 }' writes || fail "two writers did not write whole pages: $(<writes)"
    exit
fi

run 2 "${small[@]}" --out field
echo precious >kept
chmod a-w kept
refused_first 'kept: cannot write it: the file is read-only' kept
ln -s kept to-kept
refused_first 'to-kept: cannot write it: the file is read-only' to-kept
ln -s loop loop
refused_first 'loop: cannot write it' loop
refused_first 'not a regular file' /dev/null
if ((${#launcher[@]} == 0)); then # a launcher's own files would hit the limit
    (ulimit -f 40 && COMM_SHM=0 refused_first 'no room .*ulimit -f' new)
fi
[[ $(<kept) == precious ]] || fail "a read-only file was replaced"

# Two relative links, of which the second dangles.
mkdir -p a/b
ln -s a/second first
ln -s b/field a/second
run 2 "${small[@]}" --out first
[[ -L first && -L a/second ]] || fail "a link was replaced"
same_as field a/b/field
! grep -q warning err || fail "$last_run gave a warning"
run 1 "${small[@]}" --out field.ILDG
grep -q 'warning: field.ILDG will be a NERSC file' err || fail "$last_run did not name the format"

# The disk fills during the run.
echo old >full
FAIL_AT=0 refused 'full: cannot write it: No space' 2 "${small[@]}" --out full
[[ $(echo full*) == full && $(<full) == old ]] || fail "$last_run harmed the old file, or left a draft"

run 2 pion --random 1 --dims 2,2,2,2 --kappa 0.05 --tolerance 1e-2
! grep -q 'cut line' writes || fail "a line took more than one write"
