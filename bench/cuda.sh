#!/bin/sh
# Builds in _build-cuda/, then runs the tests and the benchmark on the first NVIDIA GPU.
# It needs no network. Arguments go to configure. The output is kept in _build-cuda/report.txt.
set -eu
cd "$(dirname "$0")/.."
test -f configure || autoreconf -fi
mkdir -p _build-cuda
cd _build-cuda

step() { printf '\n== %s\n' "$*"; }

# A failed test does not stop the benchmark, so that one run shows everything.
run_all() {
    step Building
    ../configure --quiet --with-cuda --without-opencl "$@" && make -s -j"$(nproc)" || return
    step 'The device'
    ! command -v nvidia-smi >/dev/null || nvidia-smi
    bench/cuda_ratios --rounds 1 floor || return
    status=0
    step Tests
    # One at a time, since some of them fill the device's memory.
    make -s -j"$(nproc)" check TESTS= >/dev/null &&
        OPTRACE_TEST_GPU=required make -s check TESTS=t/cuda/on_gpu.sh VERBOSE=1 || status=1
    step 'Time per step'
    bench/cuda_ratios || status=1
    step 'Share of the copy bandwidth'
    bench/cuda_bandwidth || status=1
    return "$status"
}

rm -f passed
{ run_all "$@" && : >passed; } 2>&1 | tee report.txt
test -f passed
