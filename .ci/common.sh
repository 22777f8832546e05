# shellcheck shell=bash
# What the scripts share that build and test the source again under other flags. Each starts in the
# top folder, after the plain build and its tests, and uses the kernels that those have compiled.

plain=${PLAIN_BUILD:-_build}
jobs=$(nproc)

step() { printf '\n== %s\n' "$*"; }

# configure_in FOLDER CONFIGURE-ARGUMENT...
configure_in() {
    local folder=$1
    shift
    mkdir -p "$plain/t/scratch" "$folder/t"
    ln -sfn "$(realpath "$plain/t/scratch")" "$folder/t/scratch"
    [[ -f $folder/Makefile ]] || (cd "$folder" && ../configure -q --disable-static \
        --without-fortran --without-python "$@" >/dev/null)
    make -s -C "$folder" generated/stamp >/dev/null
}

# make_in FOLDER TARGET...
make_in() { make -s -j "$jobs" -C "$@" V=1 LIBTOOLFLAGS=--silent; }

# tests_in FOLDER: those of `make check`, one on each line.
tests_in() {
    # shellcheck disable=SC2016 # it is for make
    make -s -C "$1" --eval='list-tests: ; @printf "%s\n" $(TESTS)' list-tests
}

# check_in FOLDER TESTS [TARGET]: `make check` on those, which shows only its failures and totals.
check_in() {
    make_in "$1" "${3:-check}" TESTS="$(xargs <<<"$2")" >"$1/check.log" 2>&1 && {
        grep -E '^# (PASS|SKIP)' "$1/check.log"
        return
    }
    grep -v '^PASS' "$1/check.log" | tail -n 100
    grep -v '^\(ok\|PASS\)' "$1/test-suite.log" | head -n 500
    return 1
}

# on_standin FOLDER PROGRAM...: test programs through the CUDA back end, if the build has that.
on_standin() {
    local folder=$1 program
    shift
    grep -q '^#define HAVE_CUDA 1' "$folder/config.h" || return 0
    make_in "$folder" t/cuda/lib/libcuda.so.1 "$@"
    for program; do
        LD_LIBRARY_PATH=$PWD/$folder/t/cuda/lib OPTRACE_DEVICE=cuda:0 \
            OPTRACE_CACHE_DIR=$folder/t/scratch/kernels "$folder/$program" >"$folder/check.log" 2>&1 ||
            { grep -v '^ok' "$folder/check.log" | head -n 200 && return 1; }
        echo "$program passes on the CUDA stand-in"
    done
}
