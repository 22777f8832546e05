/* Matrix products by cuBLAS. Its default math mode keeps f32's precision: it uses no TF32. */
#include "cuda_backend.h"

#include <cublas_v2.h>

static struct {
    BLAS_CALLS(CALL_MEMBER)
} blas;

#define SYMBOL(name) CALL_SYMBOL(blas, name)

/* A handle serves one thread at a time. */
struct blas_handle {
    cublasHandle_t handle;
    struct blas_handle *next_spare;
};

static bool is_loaded;

static void load(void)
{
    static const struct call_symbol symbols[] = {BLAS_CALLS(SYMBOL)};
    is_loaded = ot_cuda_load_toolkit_library("cublas", symbols, COUNT_OF(symbols));
}

bool ot_cuda_load_blas(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_loaded;
}

static bool blas_ok(cublasStatus_t status, const char *call)
{
    return status == CUBLAS_STATUS_SUCCESS ||
           ot_fail(status == CUBLAS_STATUS_ALLOC_FAILED ? FAIL_DEVICE_MEMORY : FAIL_DEVICE,
                   "%s failed: %s", call, blas.cublasGetStatusString(status));
}

#define BLAS(function, ...) blas_ok(blas.function(__VA_ARGS__), #function)

/* Making a handle is slow and takes device memory, so it is done only when none is free. */
static struct blas_handle *take_handle(struct cuda_device *device)
{
    cuda_lock(device);
    struct blas_handle *taken = device->spare_blas_handles;
    if (taken)
        device->spare_blas_handles = taken->next_spare;
    cuda_unlock(device);
    if (taken)
        return taken;
    taken = ot_alloc(sizeof *taken);
    if (taken && BLAS(cublasCreate, &taken->handle))
        return taken;
    ot_free(taken);
    return NULL;
}

static cudaDataType type_of(optrace_dtype dtype)
{
    return dtype == OPTRACE_F16 ? CUDA_R_16F : dtype == OPTRACE_BF16 ? CUDA_R_16BF : CUDA_R_32F;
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

static bool queue_product(cublasHandle_t handle, CUstream stream,
                          const struct library_product *product)
{
    const struct product_shape *shape = product->shape;
    const struct matrix_layout *a = &shape->layouts[PRODUCT_A], *b = &shape->layouts[PRODUCT_B],
                               *c = &shape->layouts[PRODUCT_C];
    if (!BLAS(cublasSetStream, handle, stream))
        return false;
    if (shape->dtypes[PRODUCT_A] == OPTRACE_F32)
        return GEMM(cublasSgemmStridedBatched, float);
    if (shape->dtypes[PRODUCT_A] == OPTRACE_F64)
        return GEMM(cublasDgemmStridedBatched, double);
    /* Tensor cores. Without that mode, the parts of a split sum may be added in 16 bits. */
    cudaDataType type = type_of(shape->dtypes[PRODUCT_A]);
    return BLAS(cublasSetMathMode, handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) &&
           BLAS(cublasGemmStridedBatchedEx, handle, operation_of(b), operation_of(a),
                shape->columns, shape->rows, shape->depth, &(float){1},
                pointer_to(product, PRODUCT_B), type, b->line_stride, b->batch_stride,
                pointer_to(product, PRODUCT_A), type, a->line_stride, a->batch_stride, &(float){0},
                pointer_to(product, PRODUCT_C), type_of(shape->dtypes[PRODUCT_C]), c->line_stride,
                c->batch_stride, shape->batches, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}

bool ot_cuda_multiply(struct backend_queue *queue, const struct library_product *product)
{
    struct cuda_device *device = queue->device;
    struct blas_handle *taken = ot_cuda_begin_command(queue) ? take_handle(device) : NULL;
    if (!taken)
        return false;
    bool ok = queue_product(taken->handle, queue->stream, product);
    cuda_lock(device);
    taken->next_spare = device->spare_blas_handles;
    device->spare_blas_handles = taken;
    cuda_unlock(device);
    return ok;
}
