#!/bin/sh
# This build, installed under DESTDIR and then uninstalled.
# shellcheck source=t/package/installed.sh
. "${top_srcdir:?}/t/package/installed.sh"

stage=$scratch/stage

make_in_build() { $MAKE -C "$top_builddir" "$1" DESTDIR="$stage"; }

says_what_to_install() {
    mkdir no-drivers
    unset OCL_ICD_FILENAMES OPTRACE_DEVICE
    export OCL_ICD_VENDORS="$scratch/no-drivers" CUDA_VISIBLE_DEVICES=
    exits_with 77 ./with-c && contains stderr pocl-opencl-icd
}

uninstalls() { make_in_build uninstall && ! find "$stage" ! -type d | grep .; }

check 'make install works under DESTDIR' make_in_build install
test "$failures" = 0 || { done_testing; exit; }
use_installation "$stage" "$stage"
check_contents
check_consumers
if is_configured HAVE_OPENCL; then
    check 'with no OpenCL driver a program is told what to install' says_what_to_install
fi
check 'make uninstall leaves no file' uninstalls
done_testing
