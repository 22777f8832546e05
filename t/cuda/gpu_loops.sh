#!/bin/sh
# The GPU loop shapes pass as OpenCL C too, forced on whatever OpenCL device there is.
# shellcheck source=t/cuda/common.sh
. "${top_srcdir:?}/t/cuda/common.sh"
is_configured HAVE_OPENCL || skip_all 'this build has no OpenCL back end'

export OPTRACE_DEVICE=opencl OPTRACE_LOOPS=gpu
reason=$("$top_builddir/t/conformance/handles.test" | sed -n 's/^1\.\.0 # SKIP //p')
test -z "$reason" || skip_all "$reason"

for program in $(programs_in conformance programs); do
    check "$program" passes "$program"
done
done_testing
