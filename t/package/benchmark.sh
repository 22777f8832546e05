#!/bin/sh
# The benchmark's own check of its results passes, and it counts launches. No time is judged.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"

ratios=$top_builddir/bench/ratios
unset OPTRACE_EAGER

refuses_unknown_workload() {
    exits_with 2 "$ratios" adam_tiny && contains stderr "no workload 'adam_tiny'"
}

# launches WORKLOAD COUNT
launches() {
    cat table
    test "$(awk -F ' *[|] *' -v name="\`$1\`" '$2 == name { print $4 }' table)" = "$2"
}

"$ratios" --rounds 1 adam_small softmax layernorm fanout >table 2>&1
status=$?
! grep -q no_device table || skip_all 'there is no device'
check 'the library and the hand-written kernels agree' test "$status" = 0
check 'an Adam update is one launch' launches adam_small 1
check 'a softmax is one launch' launches softmax 1
check 'a layer norm is one launch' launches layernorm 1
check 'four chains on four streams are a launch each' launches fanout 4
check 'an unknown workload is refused' refuses_unknown_workload
done_testing
