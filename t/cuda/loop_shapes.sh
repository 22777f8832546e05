#!/bin/sh
# The random programs pass under schedules that are drawn at random, and in each shape that tuning
# tries, on both back ends. With OPTRACE_TEST_ALL=1 each gets twenty programs, and the tests of
# single ops too.
# shellcheck source=t/cuda/common.sh
. "${top_srcdir:?}/t/cuda/common.sh"

seed=100

# try_schedule NAME PROGRAMS
try_schedule() {
    seed=$((seed + 20))
    if test -z "${OPTRACE_TEST_ALL-}"; then
        check "$1" passes t/programs/random_programs.test $seed "$2" --no-eager
        return
    fi
    check "$1" passes t/programs/random_programs.test $seed 20 --no-eager
    for program in reductions matmul movement short_rows borders; do
        check "$1: $program" passes "t/programs/$program.test"
    done
    check "$1: formulas" passes t/conformance/random_formulas.test $seed 10
}

force_each_shape() {
    for draw in 1 2 3; do
        export OPTRACE_SCHEDULES=$draw
        try_schedule "$1, random schedules $draw" 2
    done
    unset OPTRACE_SCHEDULES
    for shape in narrow,rows columns,large cached; do
        export OPTRACE_LOOPS=$shape
        try_schedule "$1, $shape" 1
    done
    unset OPTRACE_LOOPS
}

export OPTRACE_DEVICE=opencl
if is_configured HAVE_OPENCL && passes t/conformance/handles.test >/dev/null; then
    force_each_shape OpenCL
else
    skip OpenCL 'there is no device'
fi
if is_configured HAVE_CUDA && command -v g++ >/dev/null; then
    use_standin
    force_each_shape 'the CUDA stand-in'
else
    skip 'the CUDA stand-in' 'it needs the toolkit and g++'
fi
done_testing
