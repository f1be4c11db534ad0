#!/bin/sh
# latcomm predict, against cases that can be worked out on paper.
# shellcheck source=tests/trace/common.sh
. "$(dirname "$0")/common.sh"

exits 1 env PATH=/nowhere "$latcomm" predict --lattice 8,8,8,8 --ranks 2
prints err 'needs SimGrid'
exits 1 "$latcomm" predict --lattice 2,2,2,2 --ranks 2,17
refuses 'bandwidth .0.' predict --lattice 8,8,8,8 --ranks 2 --bandwidth 0
refuses 'drop those flags' predict --lattice 8,8,8,8 --ranks 2 --flops 1e9 --platform "$here/cluster.xml"
exits 1 "$latcomm" predict --lattice 64,64,64,64 --ranks 2,4096 --iterations 100000
prints err '4096 ranks would make 1638400000 exchanges and sums'
exits 1 "$latcomm" predict --lattice 8,8,8,8 --ranks 2 --platform "$here"
prints err 'trace: not a regular file'
refuses '--grid needs 4 numbers' predict --lattice 8,8,8,8 --grid 2,2
refuses '--multiple needs 4 numbers' predict --lattice 8,8,8,8 --ranks 2 --multiple 2,2
refuses '--grid has 1000000 ranks' predict --lattice 1000,1000 --grid 1000,1000
exits 1 "$latcomm" predict --lattice 8,8,8,8 --grid 2,2,1,1 --ranks 8
prints err 'the grid 2,2,1,1 needs 4 ranks, not 8'
exits 1 "$latcomm" predict --lattice 8,8,8,8 --ranks 2,3 --even
prints err 'no grid of 3 ranks .* equal blocks'

# Ctrl-C reaches both the command and SimGrid.
mkdir "tmp dir" interrupting
# shellcheck disable=SC2016 # the script's own variables
printf '#!/bin/sh\nkill -INT $PPID $$\n' >interrupting/smpirun
chmod +x interrupting/smpirun
exits 130 env --default-signal=INT PATH="$scratch/interrupting" TMPDIR="$scratch/tmp dir" \
    "$latcomm" predict --lattice 8,8,8,8 --ranks 2
[ -z "$(ls "tmp dir")" ] || fail "Ctrl-C left files behind"
needs smpirun

predicts() {
    exits 0 env TMPDIR="$scratch/tmp dir" "$latcomm" predict --csv "$@"
}

predicts --lattice 8,8,8,8 --grid 2x1x1x1
prints out '^2,2,2x1x1x1,4x8x8x8,'
predicts --lattice 8,8,8,8 --ranks 2 --even --multiple 8,2,8,8
prints out '^2,2,1x2x1x1,8x4x8x8,'

# An operator on 10^4 sites is 1 ms of computing, and sends two faces of 10^5 bytes.
job="--lattice 10,10,10,20 --site-bytes 100 --site-flops 100 --exchanges 1 --sums 0"
# shellcheck disable=SC2086 # several arguments
{
    predicts $job --ranks 2,1 --per-host 2 --flops 1e9 --host-bandwidth 1e9 --host-latency 5e-5 --keep kept
    prints out '^1,1,1x1x1x1,10x10x10x20,2.0000..e-03,0.0000,1.0000$'
    prints out '^2,1,1x1x1x2,10x10x10x10,1.250...e-03,0.200.,0.(800|799).$'
    prints err 'simulating 2 ranks \(2 of 2\)'
    exits 0 "$latcomm" replay kept/2.trace
    prints out '^isend +8 '

    # Between hosts, the interior hides 0.8 ms of the 2 ms.
    predicts $job --ranks 2 --flops 1e9 --bandwidth 1e8 --latency 0
    prints out ',2.200...e-03,'

    # With 1 ms for each message besides, two faces take 4 ms apart and 3 ms together.
    predicts $job --ranks 2 --flops 1e9 --bandwidth 1e8 --latency 0 --message-gap 1e-3
    prints out ',4.200...e-03,'
    predicts $job --ranks 2 --flops 1e9 --bandwidth 1e8 --latency 0 --message-gap 1e-3 --schedule host-merged
    prints out ',3.200...e-03,'

    cp "$here/cluster.xml" 'a <b> & c.xml'
    predicts $job --ranks 2,24 --per-host 2 --platform 'a <b> & c.xml' --svg plot.svg --keep own
    [ "$(sed -n 5p own/24.hosts)" = node2 ] || fail "hosts are filled in the order of their names"
    grep -q 'Simulated.*a &#60;b&#62; &#38; c.xml' plot.svg || fail "the plot's title"
    [ "$(grep -c '<circle' plot.svg)" = 2 ] || fail "the plot's points"
    printf 'node7\r\nnode3:2\r\n' >hosts
    predicts $job --ranks 4 --per-host 2 --platform 'a <b> & c.xml' --hostfile hosts
    exits 1 "$latcomm" predict $job --ranks 20 --platform 'a <b> & c.xml'
    prints err '20 ranks need 20 hosts, but .* has 12'
    echo '<platform>' >broken.xml
    exits 1 "$latcomm" predict $job --ranks 2 --platform broken.xml
    prints err 'SimGrid failed'
}

predicts --lattice 1024,1024 --ranks 256 --per-host 16 --iterations 1 --order x
plain=$(tail -1 out | cut -d, -f5)
predicts --lattice 1024,1024 --ranks 256 --per-host 16 --iterations 1
awk -F, -v plain="$plain" 'END { exit !($5 < plain + 0) }' out || fail "placing by host gains nothing on $plain"
coarse="--lattice 16,16,16,16 --ranks 64 --per-host 16 --iterations 1 --message-gap 1e-6"
# shellcheck disable=SC2086 # several arguments
{
    predicts $coarse
    plain=$(tail -1 out | cut -d, -f5)
    predicts $coarse --schedule host-merged
    tail -1 out | awk -F, -v plain="$plain" '{ exit !($5 < plain + 0) }' || fail "merging gains nothing on $plain"
}
rmdir "tmp dir" || fail "files were left behind"
