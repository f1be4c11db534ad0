#!/usr/bin/env bash
# Damaged files get one message on two ranks, and untidy headers give the same result as clean ones.
# shellcheck source=tests/lattice/common.sh
source "$(dirname "$0")/common.sh"

# overwrite FILE OFFSET BYTES: makes the file `bad`. A negative offset counts from the end.
overwrite() {
    local offset=$2
    ((offset >= 0)) || offset=$(($(wc -c <"$1") + offset))
    cp "$1" bad
    printf '%b' "$3" | dd of=bad bs=1 seek="$offset" conv=notrunc status=none
}

# edit_header SED_SCRIPT: makes the file `edited` from the NERSC file.
edit_header() {
    { head -n 10 nersc-3x3 | sed "$1" && tail -n +11 nersc-3x3; } >edited
}

for format in milc-little nersc-3x3 ildg-bare scidac-32; do
    make_file "$format" 2 3 2 4
done
for format in milc-little nersc-3x3 scidac-32; do
    overwrite "$format" -1000 '\x55\x55' # in the last rank's part
    refused 'bad: damaged: its checksum' 2 plaquette bad
    head -c -1000 "$format" >bad
    refused 'bad: truncated' 2 plaquette bad
done
{ cat scidac-32 && echo; } >bad
refused 'bad: damaged: no LIME record starts' 2 plaquette bad
overwrite ildg-bare -8 '\x7f\xf8'
refused 'the t link at 1,2,1,3 is not finite' 2 pion bad --kappa 0.1
overwrite milc-little 4 '\xff\xff\xff\x7f'
refused '2147483647,3,2,4 is out of range' 2 plaquette bad
echo 'no links here' >bad
refused 'unknown format' 2 plaquette bad
: >bad
refused 'empty' 2 plaquette bad
refused 'missing: cannot open it' 2 plaquette missing
mkfifo pipe
refused 'not a regular file' 2 plaquette pipe
edit_header '/CHECKSUM/d; s/_1 = 2/_1 = 3/; s/_2 = 3/_2 = 2/'
refused 'damaged: its PLAQUETTE is 1' 2 plaquette edited

run 1 plaquette nersc-3x3
mv out clean
edit_header 's/.*/ \L&\t\r\n\r/; s/ = /=/'
run 2 plaquette edited
same_as clean
edit_header '/CHECKSUM/d'
run 2 plaquette edited
has_line 'checksum absent'
