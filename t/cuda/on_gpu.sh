#!/bin/sh
# The conformance suite and the random programs pass on a real NVIDIA GPU.
# With OPTRACE_TEST_GPU=required, a missing GPU is a failure and no skip.
# shellcheck source=t/cuda/common.sh
. "${top_srcdir:?}/t/cuda/common.sh"
need_cuda

export OPTRACE_DEVICE=cuda:0

if test "${OPTRACE_TEST_GPU-}" != required; then
    reason=$("$top_builddir/t/conformance/handles.test" | sed -n 's/^1\.\.0 # SKIP //p')
    test -z "$reason" || skip_all "$reason"
fi
for program in t/cuda/backend.test t/cuda/gates.test t/cuda/user_kernels.test \
    $(programs_in conformance interop programs); do
    check "$program" passes "$program"
done
done_testing
