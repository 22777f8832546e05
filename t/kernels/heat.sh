#!/bin/sh
# The heat example matches plain C on one device and on two, and survives a forgotten wait.
# shellcheck source=t/kernels/common.sh
. "${top_srcdir:?}/t/kernels/common.sh"

export OPTRACE_CACHE_DIR="$scratch/kernels"

# solves BANDS SUMMARY COMMAND...
solves() {
    bands=$1 summary=$2
    shift 2
    exits_with 0 "$@" && contains stdout "$summary" &&
        test "$(grep -c 'from plain C' stdout)" = "$bands"
}

# shellcheck disable=SC2086 # CC and the flags may be several words
build_without_wait() {
    sed '/optrace_wait_event(band->halo_done, band->interior)/d' examples/heat.c >forgetful.c
    test "$(diff examples/heat.c forgetful.c | grep -c '^<')" = 1 &&
        build/libtool --quiet --tag=CC --mode=link $CC $CFLAGS -g $LDFLAGS -no-install -o forgetful \
            -Ibuild/generated -Iexamples forgetful.c build/liboptrace.la -lm
}

names_halo_rows() {
    solves 1 ' races' env OPTRACE_SHAKE=1 ./forgetful &&
        contains stderr "race on 'temperature': launch on interior" &&
        grep -E 'launch on halo .* they share row (1|128), columns 1 to 128$' stderr
}

# Whether a race shows depends on the schedule, so it gets several.
goes_wrong_unrepaired() {
    for seed in 1 2 3 4 5 6 7 8; do
        exits_with 1 env OPTRACE_SHAKE=$seed OPTRACE_RACES=off ./forgetful && return
    done
    false
}

dump_has_no_race() {
    solves 1 '0 races' env OPTRACE_DUMP=heat.optrace build/examples/heat &&
        exits_with 0 build/tools/optrace check heat.optrace
}

test_heat() {
    check "$1: one device" solves 1 '1 kernels built, 0 races' build/examples/heat
    check "$1: its kernel is cached on disk" solves 1 '0 kernels built, 0 races' build/examples/heat
    if has_device "$1:1"; then
        check "$1: two devices" solves 2 ', 0 races' build/examples/heat "$1:0" "$1:1"
    else
        skip "$1: two devices" 'there is only one'
    fi
    check "$1: without a wait it is still right, and the report names a halo row" names_halo_rows
    check "$1: it is wrong without the repair" goes_wrong_unrepaired
    check "$1: its dump has no race" dump_has_no_race
}

check 'it builds without a wait' build_without_wait
on_back_end opencl test_heat
on_back_end cuda test_heat
if has_device opencl:0 && has_device cuda:0; then
    check 'one device of each back end' solves 2 ', 0 races' build/examples/heat opencl:0 cuda:0
fi
done_testing
