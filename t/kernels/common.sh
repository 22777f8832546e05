# shellcheck shell=sh
# What the scripts here share.
# shellcheck source=t/cuda/common.sh
. "${top_srcdir:?}/t/cuda/common.sh"

unset OPTRACE_DEVICE OPTRACE_EAGER OPTRACE_RACES OPTRACE_LOG
export POCL_DEVICES='pthread pthread' STANDIN_CUDA_DEVICES=2

has_standin() { is_configured HAVE_CUDA && command -v g++ >/dev/null; }

# has_device ID
has_device() { "$top_builddir/tools/optrace" devices | grep -q "^[* ]*$1 "; }

# on_back_end NAME FUNCTION: calls the function with that back end's first device as the default,
# and CUDA on the stand-in.
on_back_end() {
    export OPTRACE_DEVICE="$1:0"
    if test "$1" = cuda && has_standin; then
        use_standin
    elif test "$1" = cuda || ! has_device opencl:0; then
        skip "the tests on $1" 'it has no device here'
        return
    fi
    "$2" "$1"
}

# Libtool splits a path at its spaces.
ln -s "$top_srcdir/examples" examples
ln -s "$top_builddir" build
