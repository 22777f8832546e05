#!/bin/sh
# The conformance suite and the random programs pass through the CUDA back end on the stand-in, and
# the real NVRTC compiles their kernels: every sixth for each architecture, or with
# OPTRACE_TEST_ALL=1 all of them. That also adds every test of compiled functions and
# transforms, and six programs that build many kernels.
# shellcheck source=t/cuda/common.sh
. "${top_srcdir:?}/t/cuda/common.sh"
use_standin

# passes_with VARIABLE=VALUE PROGRAM
passes_with() {
    export "${1?}"
    passes "$2"
}

# An optimized kernel would crash on its misaligned store.
check 'the stand-in refuses misuse' passes_with STANDIN_CUDA_FMA=0 t/cuda/strictness.test
rm -f sources

check t/cuda/user_kernels.test passes t/cuda/user_kernels.test
compiles_users_kernels() {
    sort -u sources | while read -r source; do
        real_nvrtc --report sm_90 "$source" || exit
    done >report || ! grep -A 8 'does not compile' report || return
    test "$(grep -c 'maxntid 1024' report)" = 2
}
if has_real_nvrtc; then
    check "NVRTC compiles users' kernels, with their launch bounds" compiles_users_kernels
fi
rm -f sources

functions='t/functions/calls.test t/functions/control.test t/models/tiny.test t/transforms/scope.test'
test -z "${OPTRACE_TEST_ALL-}" || functions=$(programs_in functions models transforms)
for program in t/cuda/backend.test t/cuda/gates.test t/faults/bad_input.test t/faults/fork.test \
    t/faults/sweep.test $functions $(programs_in conformance interop programs); do
    case ${OPTRACE_TEST_ALL:+all}:${program##*/} in
    :growing.test | :promotion.test | :random_sizes.test | :same_bits.test | :short_rows.test) ;;
    :statistics.test) ;;
    *) check "$program" passes "$program" ;;
    esac
done

for seed in 2 3 4; do
    for program in cuda/backend conformance/order conformance/schedules conformance/memory; do
        check "t/$program.test, schedule $seed" passes_with STANDIN_CUDA_SEED=$seed "t/$program.test"
    done
done
for program in cuda/gates conformance/order conformance/schedules interop/host_memory; do
    check "t/$program.test, on 8 hardware queues" passes_with STANDIN_CUDA_QUEUES=8 "t/$program.test"
done
check 'GPUs that are no peers' passes_with STANDIN_CUDA_PEERS=0 t/cuda/backend.test
check 'a GPU that is newer than NVRTC gets PTX' \
    passes_with STANDIN_CUDA_ARCH=150 t/conformance/disk_cache.test

# fails_without WHAT PROGRAM
fails_without() {
    ! passes_with "STANDIN_CUDA_DROP=$1" "$2" && grep -q '^not ok' output
}

check 'a test fails if waits do nothing' fails_without waits t/conformance/order.test
check 'a test fails if barriers do nothing' fails_without barriers t/programs/reductions.test

# compiles ARCHITECTURE REMAINDER: but for users' kernels that include files, which are gone by now.
compiles() {
    # shellcheck disable=SC2046 # a word for each file, whose name is a hash
    set -- "$1" $(sort -u sources | xargs grep -L '^ *# *include' | sed 's|.*/||' |
        awk -v all="${OPTRACE_TEST_ALL-}" -v remainder="$2" 'all || NR % 6 == remainder')
    test $# -gt 20 && cd "$(dirname "$(head -n 1 sources)")" && real_nvrtc "$@"
}

remainder=0
for architecture in $architectures; do
    if has_real_nvrtc; then
        check "NVRTC compiles the kernels for $architecture" compiles "$architecture" $remainder
    else
        skip "NVRTC compiles the kernels for $architecture" 'the toolkit has no NVRTC'
    fi
    remainder=$((remainder + 1))
done
done_testing
