#!/bin/sh
# usage: variants.sh [VARIANT]...
# Builds the project anew in each variant, installs it under a fresh prefix, deletes the source and
# the build, and checks what is left. Each takes a whole build, so make check does not run this.
# The variant "none" checks only what the tarball holds.
# shellcheck source=t/package/installed.sh
. "${top_srcdir:?}/t/package/installed.sh"

optional='clblast cublas dlpack libclang libdw mpi nccl pcre2 stb zlib'
all_off=$(for library in $optional; do echo "--without-$library"; done)
each_off=$(for library in cuda $optional; do echo "without-$library"; done)
# shellcheck disable=SC2086 # a word for each variant
test $# -gt 0 || set -- tarball git opencl-only cuda-only no-device $each_off
cores=$(getconf _NPROCESSORS_ONLN)

# Under a name of its own, so that no release in the build folder is overwritten.
make_tarball() {
    $MAKE -C "$top_builddir" dist distdir=liboptrace-check &&
        mv "$top_builddir/liboptrace-check.tar.gz" .
}

# Files whose names start with a dot are for work on the repository.
tarball_is_whole() {
    tar tf liboptrace-check.tar.gz | cut -d/ -f2- >packed
    ! git -C "$top_srcdir" ls-files | grep -v '^\.' | grep -vxFf packed
}

from_tarball() { mkdir source && tar xf ../liboptrace-check.tar.gz -C source --strip-components 1; }

from_git() { git clone -q "file://$top_srcdir" source && (cd source && autoreconf -fi); }

# installs FETCH BUILD-FOLDER CONFIGURE-OPTION...
installs() {
    here=$PWD
    $1 && mkdir -p "$2" && cd "$2" && shift 2 || return
    "$here/source/configure" -q --prefix="$here/prefix" --enable-werror \
        --enable-option-checking=fatal --disable-dependency-tracking CFLAGS=-O0 "$@" &&
        $MAKE -s -j"$cores" && $MAKE -s install && cd "$here" && rm -rf source build
}

install_variant() {
    # shellcheck disable=SC2086 # a word for each option
    case $1 in
    tarball) installs from_tarball build ;;
    git) installs from_git source CC=clang ;;
    opencl-only) installs from_tarball build --without-cuda --disable-shared $all_off ;;
    cuda-only) installs from_tarball build --without-opencl --disable-static CC=clang ;;
    no-device) installs from_tarball build --without-opencl --without-cuda ;;
    without-*) installs from_tarball build "--$1" ;;
    *) echo 'there is no such variant' && false ;;
    esac
}

# links_not PATTERN
links_not() { ! readelf -d "$command" with-c | grep "NEEDED.*$1"; }

check_variant() {
    check "$1: it builds and installs" install_variant "$1"
    test -d prefix || return
    use_installation "$PWD/prefix"
    if test "$1" = cuda-only && test -f "$top_builddir/t/cuda/lib/libcuda.so.1"; then
        LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$top_builddir/t/cuda/lib
        check 'it finds the CUDA stand-in' has_device
    fi
    check_contents
    check_consumers
    case $1 in
    tarball | git)
        check 'the command finds its layer' checks_a_program
        check_the_example
        ;;
    cuda-only | no-device) check 'nothing links OpenCL' links_not OpenCL ;;
    opencl-only | without-libdw) check 'nothing links libdw' links_not libdw ;;
    esac
}

check 'make dist works' make_tarball
if test -e "$top_srcdir/.git"; then
    check 'the tarball has every file of the repository' tarball_is_whole
fi
library_path=${LD_LIBRARY_PATH-}
for variant; do
    test "$variant" != none || continue
    mkdir "$scratch/$variant" && cd "$scratch/$variant" || exit
    LD_LIBRARY_PATH=$library_path
    check_variant "$variant"
done
done_testing
