#!/bin/sh
# What the optrace command says and prints about CUDA.
# shellcheck source=t/cuda/common.sh
. "${top_srcdir:?}/t/cuda/common.sh"
need_cuda
optrace=$top_builddir/tools/optrace

cat >program.optrace <<'END'
optrace 1
input x: f16[300, 512]
input w: f32[512, 70]
input i: i64[300, 70]
a = cast(x, f32)
b = matmul(a, w)
top = amax(b, 1)
c = sub(b, top)
d = exp(c)
e = transpose(d, 0, 1)
f = cast(e, f16)
g = argmax(i, 0)
output f
output g
END

nvcc_compiles() {
    "$optrace" show program.optrace --as cuda >kernels.cu &&
        test "$(grep -c '^KERNEL(' kernels.cu)" -ge 3 && "$CUDA_HOME/bin/nvcc" -c kernels.cu
}

if test -x "${CUDA_HOME:?}/bin/nvcc" && command -v g++ >/dev/null; then
    check 'nvcc compiles what "show --as cuda" prints' nvcc_compiles
else
    skip 'nvcc compiles what "show --as cuda" prints' 'it needs nvcc and g++'
fi

links_no_driver() { readelf -d "$top_builddir/.libs/liboptrace.so" >needed && ! grep -E 'cuda|nvrtc|cublas' needed; }
if test -f "$top_builddir/.libs/liboptrace.so"; then
    check 'the library links nothing of NVIDIA' links_no_driver
fi

# lists TEXT VARIABLE=VALUE...
lists() {
    text=$1
    shift
    env -u OPTRACE_DEVICE -u CUDA_VISIBLE_DEVICES \
        LD_LIBRARY_PATH="$top_builddir/t/cuda/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" "$@" \
        "$optrace" devices >list 2>&1
    contains list "$text"
}
check '"devices" lists a GPU' lists 'stand-in GPU'
check '"devices" says why there is none' lists 'it finds no GPU' CUDA_VISIBLE_DEVICES=

# defaults_to DEVICE VARIABLE=VALUE...
defaults_to() {
    device=$1
    shift
    lists cuda:2 STANDIN_CUDA_DEVICES=3 "$@" && cat list && grep "$device " list | grep -q default
}
check 'the first GPU is the default' defaults_to cuda:0
check "an MPI rank's default is its own GPU" defaults_to cuda:2 OMPI_COMM_WORLD_LOCAL_RANK=2
check 'more ranks than GPUs take them in turn' defaults_to cuda:1 MPI_LOCALRANKID=4
check "mpirun's rank goes before Slurm's" \
    defaults_to cuda:1 SLURM_LOCALID=0 OMPI_COMM_WORLD_LOCAL_RANK=1

# opens_cublas STATEMENT: by the dynamic linker's log.
opens_cublas() {
    use_standin
    printf 'optrace 1\nx = ones(f32, [64, 64])\ny = %s\noutput x\noutput y\n' "$1" >uses.optrace
    LD_DEBUG=libs "$optrace" run uses.optrace >/dev/null 2>linker && grep -q libcublas linker
}
opens_cublas_late() { ! opens_cublas 'add(x, x)' && opens_cublas 'matmul(x, x)'; }
if is_configured HAVE_CUBLAS; then
    check 'cuBLAS is opened only for a product' opens_cublas_late
fi

refuses_old_gpu() {
    use_standin
    printf 'optrace 1\nx = zeros(f32, [4])\noutput x\n' >small.optrace
    export STANDIN_CUDA_ARCH=61
    exits_with 3 "$optrace" run small.optrace && contains stderr sm_61 || return
    unset OPTRACE_DEVICE
    "$optrace" devices | grep -q 'opencl:0' || return 0
    exits_with 0 "$optrace" run small.optrace
}
check 'a GPU that NVRTC has dropped is refused by name, and is not the default' refuses_old_gpu
done_testing
