#!/bin/sh
# Planning a long graph takes no more instructions for each op than planning a short one.
# With OPTRACE_TEST_ALL=1 the long graphs have 100,000 ops.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"
unset OPTRACE_VERIFY

program=$top_builddir/bench/planning
valgrind -q --tool=none "$program" >/dev/null 2>&1 || skip_all 'valgrind is missing, or cannot run this build'

sh "$top_srcdir/bench/planning.sh" "$program" 400 "$(test -n "${OPTRACE_TEST_ALL-}" && echo 100000 || echo 4000)" >counts
while read -r graph short long; do
    test "$graph" = ops ||
        check "$graph: $short instructions for each op, and then $long" test $((long * 10)) -le $((short * 13))
done <counts
done_testing
