#!/bin/sh
# A replay's memory doesn't grow with the trace, though no message is ever waited for by name.
# shellcheck source=tests/trace/common.sh
. "$(dirname "$0")/common.sh"
needs /usr/bin/time

# The peak, in kilobytes, for so many messages.
peak() {
    awk -v n="$1" 'BEGIN { for (i = 0; i < n; i++) print "0 isend 1", i, "8\n1 recv 0", i, 8
        print "0 barrier\n1 barrier" }' >trace
    exits 0 /usr/bin/time -f %M -o peak "$latcomm" replay trace
    cat peak
}
short=$(peak 100000)
long=$(peak 450000)
[ "$long" -lt $((short + 20000)) ] || fail "$short KB grew to $long KB"
