#!/bin/sh
# The example that calls an exported model on a second stream. A file stands in for the export, but
# under OPTRACE_TEST_ALL with PyTorch.
# shellcheck source=t/fortran/common.sh
. "${top_srcdir:?}/t/fortran/common.sh"
example=$top_srcdir/examples/fortran

# follows MODEL PATTERN: the solver has no race, and its error matches the pattern.
follows() {
    OPTRACE_RACES=error ./front "$1" >output && cat output && grep -q "within $2" output
}

cat >exact.optrace <<'END'
optrace 1
input threshold: f32[1]
input u: f32[cells, 1]
room = sub(1.0, u)
growth = mul(u, room)
excess = sub(u, threshold)
rate = mul(growth, excess)
output rate
END
printf '\100\0\0\0\0\0\0\0%-64s\0\0\200\76' \
    '{"threshold":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}' >exact.safetensors

check 'it builds' build_fortran front "$example/front.f90"
check 'it agrees with plain Fortran' follows exact '0\.000'

export PYTHONPATH="$top_builddir/generated/python" PYTHONDONTWRITEBYTECODE=1
if [ -n "${OPTRACE_TEST_ALL-}" ] && "$PYTHON" -c 'import optrace.torch' 2>/dev/null; then
    check 'a model is exported' "$PYTHON" "$example/export_reaction.py" learnt
    check 'and the solver stays close with it' follows learnt '0\.0'
fi
done_testing
