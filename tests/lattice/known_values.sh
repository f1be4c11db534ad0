#!/usr/bin/env bash
# known_values.sh DIRECTORY one|small|large RANKS...: public gauge files give their published values, and the same bytes
# on every number of ranks.
if [[ ! -d $1 ]]; then
    echo "the public gauge files are not in $1"
    exit 77
fi
# shellcheck source=tests/lattice/common.sh
source "$(dirname "$0")/common.sh"
directory=$1 size=$2 rank_counts=("${@:3}")

# check FILE PLAQUETTE LINK_TRACE [TIME_BC PION_VALUES...]
check() {
    local command=(plaquette) ranks t=0 value
    (($# == 3)) || command=(pion --kappa 0.125 --time-bc "$4" ${SOLVER_FLAG:+"$SOLVER_FLAG"})
    rm -f first
    for ranks in "${rank_counts[@]}"; do
        run "$ranks" "${command[@]}" "$directory/$1"
        [[ -e first ]] || cp out first
        same_as first
    done
    has_line 'checksum ok'
    printf 'plaquette %s\nlink_trace %s\n' "$2" "$3" | close_to 1e-12
    for value in "${@:5}"; do
        close_to 1e-9 <<<"pion $t $value"
        t=$((t + 1))
    done
}

if [[ $size == large ]]; then
    check lat.sample.l8888 0.593560240432841 -0.000645638620364 antiperiodic \
        1.463542125691e+01 8.074561685157e-01 9.605285493318e-02 1.396299892541e-02 \
        3.595241774134e-03 1.092529002999e-02 8.243468283835e-02 7.565186273732e-01
    exit
fi
check lat.sample.l4448 0.569055724369011 0.069216590060586 antiperiodic \
    1.483003661013e+01 8.268455591190e-01 1.094084588239e-01 1.860466255704e-02 \
    6.356920034014e-03 1.488571330528e-02 9.287763494241e-02 7.589232648645e-01
[[ $size != one ]] || exit 0
check lat.sample.l4444.ildg 0.594850158947151 0.646758737418963
check lat.sample.l4444.scidac 0.594850158947151 0.646758737418963
check t_nersc.cfg 0.038242289324032 0.463032209838086
check lat.sample.l4448 0.569055724369011 0.069216590060586 periodic \
    1.483177004902e+01 8.271151603265e-01 1.094993149345e-01 1.864247738485e-02 \
    6.368823620523e-03 1.490787778991e-02 9.288534878903e-02 7.590030306031e-01
check weak_field.lime 0.994804132266700 0.379449348715193 antiperiodic \
    1.389842501032e+01 1.440509732597e+00 7.813399750141e-01 6.797030195698e-01 \
    6.599556759665e-01 6.796612787887e-01 7.814413382937e-01 1.440257786172e+00
