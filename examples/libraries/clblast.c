/* CLBlast's matrix product as a native call. Run it on an OpenCL device. */
#include "product.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>

/* On OpenCL a view is a cl_mem and an offset. */
#define MATRIX(view) (view)->data, (view)->offset, (size_t)(view)->strides[0]

static int gemm(const optrace_invocation *call)
{
    if (!product_suits(call, "opencl"))
        return 1;
    const optrace_argument *a = &call->arguments[ARGUMENT_A], *b = &call->arguments[ARGUMENT_B];
    const optrace_argument *c = &call->arguments[ARGUMENT_C];
    cl_command_queue queue = call->stream;
    return CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo,
                        (size_t)c->shape[0], (size_t)c->shape[1], (size_t)a->shape[1],
                        (float)call->arguments[ARGUMENT_ALPHA].real, MATRIX(a), MATRIX(b), 0,
                        MATRIX(c), &queue, NULL);
}

int main(void)
{
    return try_product(gemm, NULL);
}
