#!/bin/sh
# The installed library, as a program outside the tree meets it.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"

stage=$scratch/stage
unset MAKEFLAGS MFLAGS MAKELEVEL

make_in_build() { $MAKE -C "$top_builddir" "$1" DESTDIR="$stage"; }

check 'make install works under DESTDIR' make_in_build install

PKG_CONFIG_PATH=$(dirname "$(find "$stage" -name optrace.pc)")
export PKG_CONFIG_PATH
libdir=$stage$(pkg-config --variable=libdir optrace)
includedir=$stage$(pkg-config --variable=includedir optrace)
export LD_LIBRARY_PATH="$libdir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
cp "$top_srcdir/t/package/consumer.c" consumer.c
cp consumer.c consumer.cc

# build PROGRAM COMPILER SOURCE [PKG-CONFIG-OPTION]...
build() {
    program=$1 compiler=$2 source=$3
    shift 3
    flags=$(pkg-config --define-variable=libdir="$libdir" \
        --define-variable=includedir="$includedir" --cflags --libs "$@" optrace) || return
    # shellcheck disable=SC2086 # a word for each flag
    $compiler -Wall -Wextra -pedantic -Werror -o "$program" "$source" $flags
}

prints_the_sum() { exits_with 0 "./$1" && test "$(cat stdout)" = 30; }

check_the_sum() {
    if exits_with 77 "./$1" >/dev/null; then
        skip "$2" 'there is no device'
    else
        check "$2" prints_the_sum "$1"
    fi
}

exports_the_header() {
    sed -n 's/^[a-z].*[ *]\(optrace_[a-z0-9_]*\)(.*/\1/p' "$includedir/optrace.h" >prototypes
    sed -n 's/^typedef .*[ *]\(optrace_[a-z0-9_]*\)(.*/\1/p' "$includedir/optrace.h" >typedefs
    grep -vxFf typedefs prototypes | sort >declared
    # A symbol without a version keeps a suffix here, so it differs from its declaration.
    nm -D --defined-only --with-symbol-versions "$libdir/liboptrace.so" |
        awk '$2 != "A" { print sub(/@@OPTRACE_[0-9.]+$/, "", $3) ? $3 : $3 " unversioned" }' |
        sort >exported
    contains exported optrace_add && diff declared exported
}

archive_has_prefixes() {
    nm -g --defined-only "$libdir/liboptrace.a" | awk 'NF == 3 { print $3 }' >archived
    contains archived optrace_add && ! grep -vE '^(optrace_|ot_|_)' archived
}

says_what_to_install() {
    mkdir no-drivers
    unset OCL_ICD_FILENAMES OPTRACE_DEVICE
    export OCL_ICD_VENDORS="$scratch/no-drivers" CUDA_VISIBLE_DEVICES=
    exits_with 77 ./from-c && contains stderr pocl-opencl-icd
}

has_man_page() { contains "$(find "$stage" -name optrace_add.3)" optrace_add; }

uninstalls() { make_in_build uninstall && ! find "$stage" ! -type d | grep .; }

check 'a C program builds with pkg-config alone' build from-c "$CC -std=c99" consumer.c
check_the_sum from-c 'it computes the right value'
if is_configured HAVE_OPENCL; then
    check 'with no OpenCL driver it is told what to install' says_what_to_install
fi

if command -v "${CXX:=c++}" >/dev/null; then
    check 'a C++ program builds' build from-cxx "$CXX" consumer.cc
    check_the_sum from-cxx 'it computes the right value'
else
    skip 'a C++ program builds' 'there is no C++ compiler'
fi

if test -f "$libdir/liboptrace.so"; then
    check "the exports are the header's functions, each with a version" exports_the_header
else
    skip "the exports are the header's functions" 'the shared library is not built'
fi

if test -f "$libdir/liboptrace.a"; then
    mkdir shared
    find "$libdir" -name 'liboptrace.so*' -exec mv {} shared \;
    check 'a program builds against the static archive' build static "$CC" consumer.c --static
    check_the_sum static 'it computes the right value'
    check "the archive's symbols cannot clash with a program's" archive_has_prefixes
    find shared ! -type d -exec mv {} "$libdir" \;
else
    skip 'a program builds against the static archive' 'the archive is not built'
fi

check 'man pages are installed' has_man_page
check 'make uninstall leaves no file' uninstalls
done_testing
