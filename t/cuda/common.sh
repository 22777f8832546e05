# shellcheck shell=sh
# What the scripts here share. Each runs test programs under other settings.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"

need_cuda() { is_configured HAVE_CUDA || skip_all 'this build has no CUDA back end: it needs the toolkit'; }

# Makes later commands load the stand-in, and list the kernels' sources in the file "sources".
use_standin() {
    need_cuda
    command -v g++ >/dev/null || skip_all 'the stand-in driver needs g++'
    real_path=${LD_LIBRARY_PATH-}
    export LD_LIBRARY_PATH="$top_builddir/t/cuda/lib${real_path:+:$real_path}"
    export OPTRACE_DEVICE=cuda:0 STANDIN_CUDA_SOURCES="$scratch/sources"
    export STANDIN_CUDA_DEPTH=1000 STANDIN_CUDA_CONTEXT_LOCK=1 STANDIN_CUDA_FMA=1
    unset CUDA_VISIBLE_DEVICES
}

# programs_in FOLDER...: the test programs there, which name no back end.
programs_in() {
    for program in ${check_PROGRAMS:?}; do
        for folder; do
            case $program in t/"$folder"/*.test) echo "$program" ;; esac
        done
    done
}

# passes PROGRAM ARGUMENT...: it ran its tests, and none failed. Only the failures are printed.
passes() {
    program=$1
    shift
    "$top_builddir/$program" "$@" >output 2>&1
    status=$?
    grep -v '^ok' output | head -n 100
    echo "the exit status is $status"
    test "$status" = 0 && grep -q '^ok' output && grep -q '^1\.\.' output &&
        ! grep -q '^not ok' output
}

# real_nvrtc ARGUMENT...: see compile.c.
real_nvrtc() { LD_LIBRARY_PATH=$real_path "$top_builddir/t/cuda/compile" "$@"; }

has_real_nvrtc() { real_nvrtc sm_90; }

# For the scripts that source this.
export architectures='sm_75 sm_90 sm_100'
