#!/usr/bin/env bash
# Gauge files that leave something unsaid, or hold more than a gauge field.
# shellcheck source=tests/lattice/common.sh
source "$(dirname "$0")/common.sh"

for format in ildg-32 ildg-64 nersc-32-big nersc-64-little lime-data-32 lime-data-64 qio-{gauge-third,ildg-third,no-gauge}; do
    make_file "$format" 2 3 2 4
done

# reads_as FILE ARGUMENTS...: the plaquette and link trace are those of FILE, bit for bit.
reads_as() {
    [[ -e $1.values ]] || { run 1 plaquette "$1" && head -n 2 out >"$1.values"; }
    run 2 plaquette "${@:2}"
    head -n 2 out | same_as "$1.values" -
}

# LIME files of one data record.
reads_as ildg-32 lime-data-32 --dims 2,3,2,4
reads_as ildg-64 lime-data-64 --dims 2,3,2,4
refused 'holds 48 sites .*--dims X,Y,Z,T' 2 plaquette lime-data-64
refused 'holds 48 sites, but --dims gives 96' 2 plaquette lime-data-64 --dims 2,3,2,8 # as many bytes in 32 bits
{ head -c 144 lime-data-64 && head -c $((48 * 576)) /dev/zero; } >bad
refused "doesn't start with an SU\\(3\\) matrix" 2 plaquette bad --dims 2,3,2,4
reads_as ildg-64 ildg-64 --dims 2,3,2,4
refused 'its lattice is 2,3,2,4, which is not what --dims says' 2 plaquette ildg-64 --dims 3,2,2,4

# Among other fields, the gauge field is found with its own checksum.
reads_as ildg-32 qio-gauge-third
has_line 'checksum ok'
reads_as ildg-64 qio-ildg-third
has_line 'checksum ok'
refused 'holds 2 other fields, the first of them 3 x QDP_D3_DiracFermion' 2 plaquette qio-no-gauge

# edit FILE SED_SCRIPT: makes `edited`, with another header.
edit() {
    { head -n 10 "$1" | sed "$2" && tail -n +11 "$1"; } >edited
}

# NERSC headers that leave the byte order open, with and without a checksum, and ones that get it wrong.
for file in nersc-32-big nersc-64-little; do
    for script in 's/BIG\|LITTLE//' 's/BIG\|LITTLE//; /CHECKSUM/d'; do
        edit "$file" "$script"
        reads_as "$file" edited
        ! grep -q warning err || fail "$last_run gave a warning"
    done
    edit "$file" 's/BIG/LITTLE/; t; s/LITTLE/BIG/'
    reads_as "$file" edited
    has_line 'checksum ok'
    grep -q "warning: edited is read as ${file##*-}-endian" err || fail "$last_run gave no warning"
done
edit nersc-32-big 's/BIG//; s/CHECKSUM.*/CHECKSUM = 1/'
refused "its checksum is 00000001, but its links give 0*$(sed -n 's/^CHECKSUM = //p' nersc-32-big)" 2 plaquette edited
edit nersc-64-little '/FLOATING_POINT/d'
refused 'has no FLOATING_POINT.*add a line FLOATING_POINT = IEEE64' 2 plaquette edited

# An editor has dropped the line end after END_HEADER.
{ head -n 10 nersc-32-big | head -c -1 && tail -n +11 nersc-32-big; } >edited
reads_as nersc-32-big edited
