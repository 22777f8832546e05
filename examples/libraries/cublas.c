/* cuBLAS's matrix product as a native call. Run it on a CUDA device. */
#include "product.h"

#include <cublas_v2.h>

/* On CUDA a view is a pointer to its first element. */
#define MATRIX(view) (view)->data, (int)(view)->strides[0]

/* The device's context is current in a callback, so the handle is made in the first. */
static int gemm(const optrace_invocation *call)
{
    if (!product_suits(call, "cuda"))
        return 1;
    const optrace_argument *a = &call->arguments[ARGUMENT_A], *b = &call->arguments[ARGUMENT_B];
    const optrace_argument *c = &call->arguments[ARGUMENT_C];
    const float alpha = (float)call->arguments[ARGUMENT_ALPHA].real, beta = 0;
    cublasHandle_t *handle = call->user;
    cublasStatus_t status = *handle ? CUBLAS_STATUS_SUCCESS : cublasCreate(handle);
    if (status == CUBLAS_STATUS_SUCCESS)
        status = cublasSetStream(*handle, call->stream);
    /* cuBLAS is column-major, so it is asked for c's transpose, which is b's times a's. */
    if (status == CUBLAS_STATUS_SUCCESS)
        status = cublasSgemm(*handle, CUBLAS_OP_N, CUBLAS_OP_N, (int)c->shape[1], (int)c->shape[0],
                             (int)a->shape[1], &alpha, MATRIX(b), MATRIX(a), &beta, MATRIX(c));
    return (int)status;
}

int main(void)
{
    static cublasHandle_t handle;
    return try_product(gemm, (void *)&handle);
}
