#!/bin/sh
# The conjugate-gradient example matches a direct solver, and its dump is a sound program.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"
unset OPTRACE_EAGER

"$top_builddir/tools/optrace" devices >/dev/null 2>&1 || skip_all 'there is no device'

solves() {
    exits_with 0 "$top_builddir/examples/conjugate_gradient" "$@" &&
        contains stdout 'variants of the solver: 2; graph breaks: 0'
}

solves_unverified() { (unset OPTRACE_VERIFY && solves "$@"); }

dumps() {
    exits_with 0 env OPTRACE_DUMP=solve.optrace "$top_builddir/examples/conjugate_gradient" 100 &&
        contains solve.optrace 'matmul(' &&
        exits_with 0 "$top_builddir/tools/optrace" check solve.optrace
}

check 'four orders take two variants' solves_unverified 100 200 120 200 100 90
check 'the guards are complete' solves 100 200 120
check 'the dump has the rounds, and passes the check' dumps
done_testing
