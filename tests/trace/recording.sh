#!/bin/sh
# COMM_TRACE and latcomm timeline. Arguments: latcomm, traced, ranks.
# shellcheck source=tests/trace/common.sh
. "$(dirname "$0")/common.sh"
needs jq
traced=$2 ranks=$3

# holds FILTER: of the timeline's events.
holds() {
    jq -e ".traceEvents | $1" timeline.json >/dev/null || fail "the timeline fails: $1"
}

exits 0 on "$ranks" env COMM_TRACE="a b/deep" COMM_STATS=yes "$traced"
[ "$(grep -c 'statistics over' err)" = 1 ] || fail "expected one table"
prints err "statistics over $ranks ranks of the communicator from comm_run"
prints err '  barrier +9 '
grep -q '^1 isend . 77 123$' "a b/deep/rank-1.txt" || fail "a plain message keeps its tag and size"
[ "$(grep -c ' alltoallv ' "a b/deep/rank-0.txt")" = 1 ] || fail "only the world's collective is an action"

exits 0 "$latcomm" timeline "a b/deep" --out timeline.json
holds "map(select(.name == \"thread_name\")) | length == $ranks"
holds "map(select(.ph == \"B\" and .name == \"a \\\"name\\\"\\nof 100%0A \\\\ café ?\")) | length == $ranks"
holds "map(select(.name == \"wait halo plan \\\"<a \\\"plan\\\">\\\"\")) | length == 6 * $ranks"
arrows='map(select(.cat == "message")) | group_by(.id) | length > 20 and
    all(length == 2 and (sort_by(.ph) | .[0].ph == "f" and .[1].ph == "s" and .[0].args.bytes == .[1].args.bytes))'
holds "$arrows"
causal='map(select(.cat == "message" and .args.bytes == 123)) | group_by(.id) | all(sort_by(.ph) | .[0].ts - .[1].ts |
    . > -1e4 and . < 1e8)'
holds "$causal"
# shellcheck disable=SC2016 # jq's variables
holds 'group_by(.tid) | all(map(select(.ph == "X")) as $calls | map(select(.cat == "message")) |
    all(.ts as $t | $calls | any(.ts <= $t and $t < .ts + .dur)))'

# Another run leaves the first alone, and a recording that was moved still replays.
before=$(cat "a b/deep"/*.* | cksum)
exits 0 on "$ranks" env COMM_TRACE="a b/deep" "$traced" names
prints err 'holds a recording already.*run-2'
exits 1 "$latcomm" timeline "a b/deep" --out "a b/deep/rank-0.events"
exits 1 "$latcomm" timeline "a b/deep" --out "a b/deep/trace.txt"
ln -s "a b/deep/rank-1.txt" link
exits 1 "$latcomm" timeline "a b/deep" --out link
[ "$(cat "a b/deep"/*.* | cksum)" = "$before" ] || fail "the first recording changed"
exits 0 "$latcomm" timeline "a b/deep/run-2" --out timeline.json
holds 'any(.name == "all others")'
mv "a b/deep" moved
exits 0 on "$ranks" "$latcomm" replay moved/trace.txt
prints out "^reducescatter +$ranks "

sed -i '1s/1$/2/' moved/rank-1.events moved/rank-1.txt
exits 1 "$latcomm" timeline moved --out timeline.json
prints err 'rank-1.events:1: .*format version 2'
holds 'length > 0'
exits 1 "$latcomm" timeline nowhere --out timeline.json
refuses 'out is required' timeline moved

# Where the timeline goes.
exits 0 "$latcomm" timeline moved/run-2 --out run.SVG
prints err 'warning: run.SVG will be Chrome trace JSON'
ln -s made.json dangling
exits 0 "$latcomm" timeline moved/run-2 --out dangling
if [ ! -L dangling ] || [ -s err ] || ! cmp -s made.json run.SVG; then fail "a dangling link was not written through"; fi
exits 0 "$latcomm" timeline moved/run-2 --out /dev/stdout
cmp -s out made.json || fail "/dev/stdout did not get the timeline"
(ulimit -f 1 && exits 1 "$latcomm" timeline moved/run-2 --out dangling)
prints err 'dangling: File too large'
chmod a-w made.json
exits 1 "$latcomm" timeline moved/run-2 --out made.json
prints err 'read-only'
[ "$(echo made.json*)" = made.json ] || fail "a failure left a draft"
cmp -s made.json run.SVG || fail "a failure harmed the file"

if [ "${LAUNCHER-}" ]; then
    # A rank whose clock is a day ahead, where the system lets one have its own.
    unshare --time --monotonic 86400 --fork true 2>/dev/null || exit 0
    # shellcheck disable=SC2086 # the launcher has arguments
    exits 0 $LAUNCHER 1 env COMM_TRACE=skewed "$traced" : -n 1 env COMM_TRACE=skewed \
        unshare --time --monotonic 86400 --fork "$traced"
    exits 0 "$latcomm" timeline skewed --out timeline.json
    holds "$causal"
    holds 'map(.ts // 0) | max < 1e9'
    exit 0
fi

exits 1 on 2 env COMM_TRACE=moved/trace.txt/below "$traced"
prints err 'COMM_TRACE is "moved/trace.txt/below".*Not a directory'
exits 1 on 2 env COMM_TRACE=1 "$traced"
prints err 'expected a directory'

# No room: the job goes on, and what was written can be used.
(ulimit -f 32 && exits 0 on 2 env COMM_TRACE=full "$traced" long)
prints err 'recording in .*full ends here, and the job goes on'
[ "$(tail -c 1 full/rank-0.events | wc -l)" = 1 ] || fail "the file ends within a line"
exits 0 "$latcomm" timeline full --out timeline.json
exits 0 "$latcomm" replay full
prints err 'cut short'

# A crash of the host leaves blocks of zeros.
head -c 100 /dev/zero >>full/rank-1.events
exits 0 "$latcomm" timeline full --out timeline.json
prints err 'warning: full/rank-1.events:[0-9]+ has a NUL byte'

# The disk was full before rank 0 wrote anything, and then before any rank did.
: >full/rank-0.events
exits 0 "$latcomm" timeline full --out timeline.json
prints err 'rank 0 has no track'
holds 'any(.tid == 2 and .ph == "X")'
: >full/rank-1.events
exits 1 "$latcomm" timeline full --out timeline.json
prints err 'the recording is empty'

# Killed in a wait: all that led up to it is on disk, and a broken last line is passed over.
COMM_RANKS=2 COMM_TRACE=killed "$traced" hang &
for _ in $(seq 600); do
    [ "$(cat killed/rank-?.txt 2>/dev/null | grep -c ' isend . 77 123')" = 2 ] && [ "$(cat killed/*.events | grep -c '^s .* 77 123')" = 2 ] && break
    sleep 0.05
done
kill -9 $!
wait $! 2>/dev/null || true
printf 'x 12' >>killed/rank-1.events
printf '1 ise' >>killed/rank-1.txt
exits 0 "$latcomm" timeline killed --out timeline.json
holds 'map(select(.ph == "s" and .args.bytes == 123)) | length == 2'
holds 'map(select(.ph == "E")) | length == 2'
exits 0 "$latcomm" replay killed
prints err 'cut short'
