#!/usr/bin/env bash
# A gauge transform of unit links, in every format, gives the free field's correlator. Extents are odd, 1 and 2.
# shellcheck source=tests/lattice/common.sh
source "$(dirname "$0")/common.sh"

for format in milc-big milc-little nersc-32-big nersc-64-little nersc-3x3 ildg-32 ildg-64 ildg-bare scidac-32 scidac-64; do
    make_file "$format" 3 4 2 5
    run_on 2,1,1,1 plaquette "$format"
    close_to 1e-6 <<<'plaquette 1'
    has_line "checksum $([[ $format == *bare ]] && echo absent || echo ok)"
done

run 2 pion nersc-3x3 --kappa 0.06
"$FIXTURE" 0.06 1 3 4 2 5 | close_to 1e-10
has_line 'pion 4 [1-9]\.[0-9]{16}e[-+][0-9]+'
has_line 'iterations [1-9][0-9]*'
[[ $(wc -l <out) == 9 ]] || fail "standard output holds more than the results"
grep -q '^grid ' err || fail "no grid on standard error"
grep -q 'exact sums took' err || fail "no timings on standard error"

make_file scidac-64 1 3 2 3
run 2 pion scidac-64 --kappa 0.1 --time-bc Periodic --pipelined --tolerance 1e-15
"$FIXTURE" 0.1 0 1 3 2 3 | close_to 1e-12
awk '/true residual/ { sources++; if ($NF > 1e-15) missed = 1 } END { exit missed || sources != 12 }' err ||
    fail "a true residual is above the tolerance"
