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
    [[ -f $folder/Makefile ]] || (cd "$folder" && ../configure -q --disable-static "$@" >/dev/null)
    make -s -C "$folder" generated/stamp >/dev/null
}

# make_in FOLDER TARGET...
make_in() { make -s -j "$jobs" -C "$@" V=1 LIBTOOLFLAGS=--silent; }

# tests_in FOLDER: those of `make check`, one on each line.
tests_in() {
    # shellcheck disable=SC2016 # it is for make
    make -s -C "$1" --eval='list-tests: ; @printf "%s\n" $(TESTS)' list-tests
}
