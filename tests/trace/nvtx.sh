#!/bin/sh
# An attached profiler gets calls and regions as ranges. Arguments: latcomm, traced, the profiler.
# shellcheck source=tests/trace/common.sh
. "$(dirname "$0")/common.sh"

export LC_ALL=C # a region has a name that is not UTF-8
exits 0 on 1 env NVTX_INJECTION64_PATH="$3" "$2"
has_lines 6 '^push wait halo plan'
has_lines 1 '^push a "name"$'
has_lines 2 '^push alltoallv$'
has_lines "$(grep -ac '^push' out)" '^pop$'
