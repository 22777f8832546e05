#!/bin/sh
# A program by others, if it is installed: its output is unchanged, and it gets no error.
# shellcheck source=t/layer/common.sh
. "${top_srcdir:?}/t/layer/common.sh"

export STARPU_HOME="$scratch" STARPU_OPENCL_ONLY_ON_CPUS=1 STARPU_NCPU=0 STARPU_SILENT=1

is_unchanged() {
    "$1" >plain.out 2>plain.err &&
        exits_with 0 "$optrace" record -o run.optrace --json live.json -- "$1" &&
        contains stderr 'optrace: 0 errors' && cmp plain.out stdout && recording_agrees counts
}

set -- /usr/lib/*/starpu/examples/vector_scal
if test -x "$1"; then
    check "StarPU's vector_scal" is_unchanged "$1"
else
    skip "StarPU's vector_scal" 'not installed (Debian: starpu-examples)'
fi
done_testing
