#!/bin/sh
# The stencil example matches plain C, on grids with and without whole vectors, in a launch a step.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"
unset OPTRACE_EAGER

"$top_builddir/tools/optrace" devices >/dev/null 2>&1 || skip_all 'there is no device'

# agrees SIDE
agrees() {
    exits_with 0 "$top_builddir/examples/stencil" "$1" 120 &&
        contains stdout '120 steps in 120 launches' && contains stdout ' 0 points differ'
}

for side in 7 96 131; do
    check "a side of $side" agrees $side
done
done_testing
