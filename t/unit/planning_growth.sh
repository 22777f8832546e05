#!/bin/sh
# Planning a long graph takes no more instructions for each op than planning a short one.
# With OPTRACE_TEST_ALL=1 the long graphs have 100,000 ops.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"
unset OPTRACE_VERIFY

program=$top_builddir/bench/planning
valgrind -q --tool=none "$program" >/dev/null 2>&1 || skip_all 'valgrind is missing, or cannot run this build'

ops=4000 streams_allowance=0
# An access visits each stream that has used its tensor, and many_streams has one for every 64 ops.
if test -n "${OPTRACE_TEST_ALL-}"; then
    ops=100000
    streams_allowance=$((ops * 30 / 64))
fi
sh "$top_srcdir/bench/planning.sh" "$program" 400 $ops >counts
while read -r graph short long; do
    test "$graph" != ops || continue
    most=$((short * 13 / 10))
    test "$graph" != many_streams || most=$((most + streams_allowance))
    check "$graph: $short instructions for each op, and then $long" test "$long" -le $most
done <counts
done_testing
