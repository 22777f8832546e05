#!/bin/sh
# Rehearses the GPU kit on the stand-in: with made-up steps, or with OPTRACE_TEST_ALL=1 its own.
# Where the system allows it, the kit runs with no network, no build tools but the compiler, and
# none of the development files that it has copies of.
# shellcheck source=t/cuda/common.sh
. "${top_srcdir:?}/t/cuda/common.sh"
use_standin
kit="$scratch/the kit"

is_small() { "$MAKE" -s -C "$top_builddir" gpu-kit GPU_KIT="$kit" && test "$(du -sk "$kit" | cut -f 1)" -lt 65536; }
check 'the kit is one folder of under 64 MiB' is_small
has_licences() { test "$(grep -il 'redistribution\|permission' "$kit"/third-party/licences/* | wc -l)" = 4; }
check "it has the licences of others' files" has_licences

{
    for header in xxhash uthash utlist jansson jansson_config; do echo "#include <$header.h>"; done |
        $CC -M -x c - | tr ' ' '\n' | grep -E '/(xxh|ut|jansson)[^/]*$'
    for library in libjansson.a libxxhash.a; do $CC -print-file-name=$library; done
    for tool in make perl pkg-config; do command -v $tool; done
} | grep '^/' >hidden

# shellcheck disable=SC2016 # the inner shell expands these
on_bare_machine() {
    unshare -rmn true 2>/dev/null || { "$@"; return; }
    unshare -rmn sh -c 'while read -r file; do mount --bind /dev/null "$file" || exit; done <hidden
        exec "$@"' sh "$@"
}
unshare -rmn true 2>/dev/null || skip 'the development files are hidden' 'there are no namespaces'

# Times on the stand-in mean nothing, so the workloads are small, and a missed target is no failure.
rehearses() {
    on_bare_machine "$kit/run" --time-scale 20 "$@"
    status=$?
    cp "$kit/report.txt" "$top_builddir/t/scratch/gpu-kit-report.txt"
    test $status = 0 || test $status = 3
}

if test -n "${OPTRACE_TEST_ALL-}"; then
    export CFLAGS='-O0 -DSIZE_DIVISOR=256'
    check 'every step passes' rehearses
    check 'the report judges the bandwidth' grep -E '(met|missed): softmax reaches' "$kit/report.txt"
    check 'and the ratios' grep -E '(met|missed): softmax / hand-fused' "$kit/report.txt"
    done_testing
    exit
fi

has_its_sources() {
    cut -d ' ' -f 2- "$kit/sources" | tr ' ' '\n' | (cd "$kit/src" && xargs ls >/dev/null)
}
check 'it has every source that it lists' has_its_sources

# The library takes most of a minute to build, and these steps do not call it.
echo 'int nothing;' >"$kit/src/nothing.c"
echo 'library nothing.c' >"$kit/sources"

# These stand for tests that pass, hang, fail and skip, and for a benchmark.
add_step() {
    printf '#include <stdio.h>\n#include <unistd.h>\nint main(void) { %s; return 0; }\n' "$4" >"$kit/src/$2.c"
    echo "$3 $2.c" >>"$kit/sources"
    echo "$1 $2 $3" >>"$kit/steps"
}
add_step 60 passes passes.test 'puts("ok 1\n1..1")'
add_step 1 hangs hangs.test 'pause()'
add_step 60 fails fails.test 'puts("ok 1\nnot ok 2 - the second\n1..2")'
add_step 60 skips skips.test 'puts("1..0 # SKIP no device")'
add_step 60 slow slow 'puts("missed: a target")'
export CFLAGS=-O0
check 'a step that does not pass makes it fail' \
    exits_with 1 on_bare_machine "$kit/run" --time-scale 4 passes hangs fails skips slow
reports() { grep -E "$1" "$kit/report.txt" || ! cat "$kit/report.txt"; }
check 'a good test passes' reports '^passed .* passes$'
check 'a test that hangs is ended' reports '^TIMED OUT .* hangs$'
check 'a failure is quoted' reports 'not ok 2 - the second'
check 'a test that finds no device does not pass' reports '^FAILED .* skips$'
check "a benchmark's targets are listed" reports '^ +missed: a target$'
done_testing
