#!/bin/sh
# The random programs pass with every loop shape forced in turn, on both back ends. Each shape gets
# one seed of its own; with OPTRACE_TEST_ALL=1 it gets twenty, and the tests of single ops too.
# shellcheck source=t/cuda/common.sh
. "${top_srcdir:?}/t/cuda/common.sh"

seed=100
force_each_shape() {
    for shape in narrow rows columns large cached columns,large; do
        export OPTRACE_LOOPS=$shape
        seed=$((seed + 20))
        if test -z "${OPTRACE_TEST_ALL-}"; then
            check "$1, $shape" passes t/programs/random_programs.test $seed 1 --no-eager
            continue
        fi
        check "$1, $shape" passes t/programs/random_programs.test $seed 20 --no-eager
        for program in reductions matmul movement; do
            check "$1, $shape: $program" passes "t/programs/$program.test"
        done
        check "$1, $shape: formulas" passes t/conformance/random_formulas.test $seed 10
    done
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
