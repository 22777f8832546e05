#!/bin/sh
# The GPU loop shapes pass as OpenCL C too, forced on whatever OpenCL device there is.
# PoCL is slow to compile them, and on_standin.sh runs the same shapes, so most programs run only
# with OPTRACE_TEST_ALL=1.
# shellcheck source=t/cuda/common.sh
. "${top_srcdir:?}/t/cuda/common.sh"
is_configured HAVE_OPENCL || skip_all 'this build has no OpenCL back end'

export OPTRACE_DEVICE=opencl OPTRACE_LOOPS=gpu
reason=$("$top_builddir/t/conformance/handles.test" | sed -n 's/^1\.\.0 # SKIP //p')
test -z "$reason" || skip_all "$reason"

for program in $(programs_in conformance programs); do
    case ${OPTRACE_TEST_ALL:+all}:${program##*/} in
    :random_programs.test) check "$program, three seeds" passes "$program" 1 3 --no-eager ;;
    :formulas.test | :movement.test | all:*)
        check "$program" passes "$program"
        ;;
    esac
done
done_testing
