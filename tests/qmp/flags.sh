#!/usr/bin/env bash
# usage: flags.sh QMP_CASES [latcomm]    The -qmp-* flags, on four nodes.
set -euo pipefail
program=$1

# The expected lines come on standard input.
expect() {
    # shellcheck disable=SC2086 # the launcher is several words
    diff <(cat) <($LAUNCHER 4 "$program" describe "$@" </dev/null | grep '^[0-9]: ' | sort) ||
        { echo "with $*" && exit 1; }
}

expect -qmp-geom 2 2 -qmp-alloc-map 1 0 -qmp-job 2 1 input <<'END'
0: job=0/2 node=0/2 geometry=22 at=00 job-geometry=12 logical=00 rest=input
1: job=0/2 node=1/2 geometry=22 at=01 job-geometry=12 logical=01 rest=input
2: job=1/2 node=0/2 geometry=22 at=10 job-geometry=12 logical=00 rest=input
3: job=1/2 node=1/2 geometry=22 at=11 job-geometry=12 logical=01 rest=input
END
expect -qmp-geom 2 2 -qmp-job 1 1 -qmp-logic-map 1 0 <<'END'
0: job=0/1 node=0/4 geometry=22 at=00 job-geometry=22 logical=00 rest=
1: job=0/1 node=1/4 geometry=22 at=10 job-geometry=22 logical=01 rest=
2: job=0/1 node=2/4 geometry=22 at=01 job-geometry=22 logical=10 rest=
3: job=0/1 node=3/4 geometry=22 at=11 job-geometry=22 logical=11 rest=
END
expect first -qmp-job 2 <<'END'
0: job=0/2 node=0/2 geometry= at= job-geometry= logical=00 rest=first
1: job=0/2 node=1/2 geometry= at= job-geometry= logical=01 rest=first
2: job=1/2 node=0/2 geometry= at= job-geometry= logical=00 rest=first
3: job=1/2 node=1/2 geometry= at= job-geometry= logical=01 rest=first
END
[[ ${2-} == latcomm ]] || exit 0
expect -qmp-nmpi 2 -QMP-geom 1x2,1 88.in <<'END'
0: job=0/1 node=0/2 geometry=121 at=000 job-geometry= logical=00 rest=88.in
1: job=0/1 node=1/2 geometry=121 at=010 job-geometry= logical=01 rest=88.in
END
