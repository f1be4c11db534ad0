#!/bin/sh
# The rows check their own data; this checks which rows run and what they print. $2 is the number of ranks, and $3 is 1
# if the build has libqmp.
# shellcheck source=tests/tools/common.sh
. "$(dirname "$0")/common.sh"
ranks=$2
libqmp_rows=
[ "$3" = 0 ] || libqmp_rows="qmp qmp_worst"
number='[0-9]+\.[0-9]+'

bench() {
    # shellcheck disable=SC2086 # the launcher is a command with its flags
    ${LAUNCHER:+$LAUNCHER $ranks} "$latcomm" bench --quick "$@"
}

has_ratios() {
    [ "$(sed -En "s/^ratio ([a-z_]+) $number\$/\\1/p" "$scratch/out" | xargs)" = "$*" ] || fail "expected ratios: $*"
}

case $ranks in
1)
    exits 0 "$latcomm" bench --help
    prints out '^  halo_corners +2 '
    refuses "no row 'hallo'" bench hallo
    exits 0 bench
    if grep -q '^skipped halo_threads: it needs a compiler with OpenMP' "$scratch/err"; then
        has_ratios exact_array
    else
        has_ratios exact_array halo_threads
    fi
    prints err "^skipped halo: it needs (a build with MPI|2 ranks)"
    exits 1 bench halo
    has_ratios
    exits 0 bench growth --csv
    has_ratios
    has_lines 4 "^growth,8\\^3,49152,(latcomm|in_place|create|sum),$number,\$"
    exits 0 bench creation --csv
    has_ratios
    has_lines 16 "^creation,1 [a-z ]+,0,(usual|tenfold),$number,\$"
    exits 0 bench EXACT_ARRAY --csv
    prints out '^row,case,bytes,way,microseconds,speedup$'
    has_lines 2 "^exact_array,[^,]+,80000,(latcomm|plain_loop),$number,$number\$"
    ;;
2)
    exits 0 bench
    # shellcheck disable=SC2086 # two names, or none
    has_ratios halo halo_worst halo_best halo_best_worst message message_worst \
        message_shared message_shared_worst $libqmp_rows allreduce declare backend \
        exact_array exact_allreduce collective collective_worst halo_even_odd halo_deep halo_corners halo_fields \
        halo_simd halo_table shift
    prints out "^4\\^4 x +6144( +$number){4,}\$"
    prints err '^skipped crowded: it needs 8 ranks'
    COMM_RANKS_PER_HOST=1 exits 1 bench net_halo
    prints err '^skipped net_halo: it needs two real hosts'
    exits 0 bench message --csv
    has_ratios message message_worst
    has_lines 24 "^message,[24]\\^4 [xyzt],[0-9]+,(latcomm|mpi_pack|mpi_vector),$number,$number\$"
    if "$latcomm" --version | grep -q qmp; then
        has_lines 16 '^message,.*,qmp_(pack|strided),'
    fi
    ;;
8)
    exits 0 bench
    has_ratios crowded exact_array
    prints out '^2x2x2x1 grid +8192 '
    prints err '^skipped halo: it needs 2 ranks .*, and this job has 8$'
    ;;
esac
