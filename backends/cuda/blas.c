/* Matrix products by cuBLAS. Its default math mode keeps f32's precision: it uses no TF32. */
#include "cuda_backend.h"

#include <cublas_v2.h>

static struct {
    BLAS_CALLS(CALL_MEMBER)
} blas;

#define SYMBOL(name) CALL_SYMBOL(blas, name)

bool ot_cuda_load_blas(void)
{
    static const struct call_symbol symbols[] = {BLAS_CALLS(SYMBOL)};
    return ot_cuda_load_toolkit_library("cublas", symbols, COUNT_OF(symbols));
}

static bool blas_ok(cublasStatus_t status, const char *call)
{
    return status == CUBLAS_STATUS_SUCCESS ||
           ot_fail(status == CUBLAS_STATUS_ALLOC_FAILED ? FAIL_DEVICE_MEMORY : FAIL_DEVICE,
                   "%s failed: %s", call, blas.cublasGetStatusString(status));
}

#define BLAS(function, ...) blas_ok(blas.function(__VA_ARGS__), #function)

/* Making the handle is slow and takes device memory, so it waits for the first product. */
static bool make_handle(struct cuda_device *device)
{
    cublasHandle_t handle;
    if (!device->blas && BLAS(cublasCreate, &handle))
        device->blas = handle;
    return device->blas;
}

static void *pointer_to(const struct library_product *product, int matrix)
{
    return cuda_pointer(product->buffers[matrix]->address + product->byte_offsets[matrix]);
}

static cublasOperation_t operation_of(const struct matrix_layout *layout)
{
    return layout->by_columns ? CUBLAS_OP_T : CUBLAS_OP_N;
}

/* cuBLAS is column-major, so it is asked for c's transpose, which is b's times a's. */
#define GEMM(function, type)                                                               \
    BLAS(function, handle, operation_of(b), operation_of(a), shape->columns, shape->rows,  \
         shape->depth, &(type){1}, pointer_to(product, PRODUCT_B), b->line_stride,         \
         b->batch_stride, pointer_to(product, PRODUCT_A), a->line_stride, a->batch_stride, \
         &(type){0}, pointer_to(product, PRODUCT_C), c->line_stride, c->batch_stride,      \
         shape->batches)

static bool queue_product(struct backend_queue *queue, const struct library_product *product)
{
    if (!make_handle(queue->device))
        return false;
    cublasHandle_t handle = queue->device->blas;
    const struct product_shape *shape = product->shape;
    const struct matrix_layout *a = &shape->layouts[PRODUCT_A], *b = &shape->layouts[PRODUCT_B],
                               *c = &shape->layouts[PRODUCT_C];
    if (!BLAS(cublasSetStream, handle, queue->stream))
        return false;
    return shape->dtype == OPTRACE_F32 ? GEMM(cublasSgemmStridedBatched, float)
                                       : GEMM(cublasDgemmStridedBatched, double);
}

bool ot_cuda_multiply(struct backend_queue *queue, const struct library_product *product)
{
    struct cuda_device *device = queue->device;
    if (!ot_cuda_begin_command(queue))
        return false;
    cuda_unlock(device);
    pthread_mutex_lock(&device->blas_lock);
    bool ok = queue_product(queue, product);
    pthread_mutex_unlock(&device->blas_lock);
    cuda_lock(device);
    return ot_cuda_begin_command(queue) && ok;
}
