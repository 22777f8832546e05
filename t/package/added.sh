#!/bin/sh
# A dtype is one row, and a reduction is one stanza. This appends some to a copy of the tables, builds
# the library's own sources against that, and checks the results on the device.
# shellcheck source=t/cuda/common.sh
. "${top_srcdir:?}/t/cuda/common.sh"
test -n "${OPTRACE_TEST_ALL-}" || skip_all 'it builds the library again: make check-slow runs it'

# make_variable NAME
make_variable() { $MAKE -s --no-print-directory -C "$top_builddir" print-variable variable="$1"; }

generate() {
    for folder in backends include lib t; do ln -s "$top_srcdir/$folder" . || return; done
    cp -R "$top_srcdir/gen" gen && chmod -R u+w gen &&
        cat "$top_srcdir/t/package/added.table" >>gen/dtypes.table &&
        cat "$top_srcdir/t/package/added.ops" >>gen/table/reduction.ops || return
    # shellcheck disable=SC2046 # the paths have no spaces
    "$PERL" gen/optrace-gen generated $(make_variable GENERATOR_INPUTS)
}

# shellcheck disable=SC2046,SC2086 # these are lists of words
build() {
    cp "$top_builddir/config.h" . && cp t/package/added.c.in added.c && mkdir objects || return
    flags="-std=c11 -pthread -O0 -I. -Igenerated -Igen -Ilib -It -Iinclude $(make_variable AM_CPPFLAGS)"
    for source in $(make_variable libinternal_la_SOURCES) generated/*.c t/support/tap.c added.c; do
        case $source in *.c) echo "-c $source -o objects/$(echo "$source" | tr / _).o" ;; esac
    done | xargs -L 1 -P 2 $CC $flags $(make_variable WARNING_CFLAGS) &&
        $CC -pthread objects/*.o -o added $(make_variable libinternal_la_LIBADD) $(make_variable LIBS)
}

check 'the tables take the rows and the stanzas' generate
check 'the library builds with no other change' build
check 'the results are those of plain C' ./added
check "they are so with a GPU's loops too" env OPTRACE_LOOPS=gpu ./added
if is_configured HAVE_CUDA && command -v g++ >/dev/null; then
    use_standin
    check 'they are so on the CUDA stand-in too' ./added
    if has_real_nvrtc; then
        # shellcheck disable=SC2046 # a word for each file
        check 'NVRTC compiles those kernels' real_nvrtc sm_90 $(sort -u sources)
    fi
fi
done_testing
