/* cuBLAS's batched products, from their definition: column-major, c = alpha a b + beta c. */
#include "standin.h"

#include <cublas_v2.h>
#include <stdlib.h>

struct cublasContext {
    struct object object;
    CUstream stream;
};

struct matrix {
    const void *start;
    cublasOperation_t operation;
    int64_t leading, stride;
    struct allocation *allocation;
};

struct product {
    struct command command;
    size_t element_bytes;
    int rows, columns, depth, batches;
    double alpha, beta;
    struct matrix a, b, c;
};

static CUresult create(cublasHandle_t *handle)
{
    ENTER(NEED_CONTEXT);
    *handle = standin_new(BLAS, sizeof **handle);
    return CUDA_SUCCESS;
}

cublasStatus_t cublasCreate(cublasHandle_t *handle)
{
    return create(handle) == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId)
{
    if (!standin_is(handle, BLAS))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    handle->stream = streamId;
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status)
{
    return status == CUBLAS_STATUS_SUCCESS ? "success" : "the stand-in refused it";
}

static int64_t index_of(const struct matrix *matrix, int batch, int row, int column)
{
    return batch * matrix->stride + (matrix->operation == CUBLAS_OP_N
                                         ? row + column * matrix->leading
                                         : column + row * matrix->leading);
}

static double element(const struct product *product, const struct matrix *matrix, int batch,
                      int row, int column)
{
    int64_t index = index_of(matrix, batch, row, column);
    return product->element_bytes == sizeof(float) ? ((const float *)matrix->start)[index]
                                                   : ((const double *)matrix->start)[index];
}

static void compute(const struct product *product, int batch, int row, int column)
{
    double sum = 0;
    for (int k = 0; k < product->depth; k++)
        sum += element(product, &product->a, batch, row, k) *
               element(product, &product->b, batch, k, column);
    sum *= product->alpha;
    if (product->beta != 0)
        sum += product->beta * element(product, &product->c, batch, row, column);
    int64_t index = index_of(&product->c, batch, row, column);
    if (product->element_bytes == sizeof(float))
        ((float *)product->c.start)[index] = (float)sum;
    else
        ((double *)product->c.start)[index] = sum;
}

static enum progress run_product(struct command *command)
{
    struct product *product = (struct product *)command;
    if (!standin_may_use(product->a.allocation) || !standin_may_use(product->b.allocation) ||
        !standin_may_use(product->c.allocation))
        return FINISHED;
    for (int batch = 0; batch < product->batches; batch++)
        for (int column = 0; column < product->columns; column++)
            for (int row = 0; row < product->rows; row++)
                compute(product, batch, row, column);
    standin_let_go(product->a.allocation);
    standin_let_go(product->b.allocation);
    standin_let_go(product->c.allocation);
    return FINISHED;
}

static bool hold(const struct product *product, struct matrix *matrix, int rows, int columns)
{
    if (matrix->leading < (matrix->operation == CUBLAS_OP_N ? rows : columns) ||
        matrix->stride < 0 || (uintptr_t)matrix->start % product->element_bytes)
        return false;
    int64_t last = index_of(matrix, product->batches - 1, rows - 1, columns - 1);
    matrix->allocation =
        standin_hold((uintptr_t)matrix->start, (size_t)(last + 1) * product->element_bytes);
    return matrix->allocation;
}

static CUresult multiply(cublasHandle_t handle, struct product product)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE(handle, BLAS);
    REQUIRE_STREAM(handle->stream);
    REQUIRE(product.rows > 0 && product.columns > 0 && product.depth > 0 && product.batches > 0,
            INVALID_VALUE, "empty products are not modelled");
    REQUIRE(product.batches == 1 ||
                product.c.stride > index_of(&product.c, 0, product.rows - 1, product.columns - 1),
            INVALID_VALUE, "the results overlap");
    REQUIRE(hold(&product, &product.a, product.rows, product.depth) &&
                hold(&product, &product.b, product.depth, product.columns) &&
                hold(&product, &product.c, product.rows, product.columns),
            INVALID_VALUE, "a leading dimension is too small, or a matrix leaves its memory");
    struct product *queued = standin_alloc(sizeof *queued);
    *queued = product;
    standin.tallies[TALLY_PRODUCTS]++;
    standin_enqueue(handle->stream, &queued->command);
    return CUDA_SUCCESS;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses */
#define DEFINE_GEMM(name, type)                                                                    \
    cublasStatus_t name(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, \
                        int m, int n, int k, const type *alpha, const type *A, int lda,            \
                        long long strideA, const type *B, int ldb, long long strideB,              \
                        const type *beta, type *C, int ldc, long long strideC, int batchCount)     \
    {                                                                                              \
        struct product product = {{.run = run_product},                                            \
                                  sizeof(type),                                                    \
                                  m,                                                               \
                                  n,                                                               \
                                  k,                                                               \
                                  batchCount,                                                      \
                                  *alpha,                                                          \
                                  *beta,                                                           \
                                  {A, transa, lda, strideA, NULL},                                 \
                                  {B, transb, ldb, strideB, NULL},                                 \
                                  {C, CUBLAS_OP_N, ldc, strideC, NULL}};                           \
        return multiply(handle, product) == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS                   \
                                                         : CUBLAS_STATUS_EXECUTION_FAILED;         \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* NOLINTBEGIN(readability-non-const-parameter): C is written when the product runs */
DEFINE_GEMM(cublasSgemmStridedBatched, float)
DEFINE_GEMM(cublasDgemmStridedBatched, double)

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t transa,
                           cublasOperation_t transb, int m, int n, int k, const float *alpha,
                           const float *A, int lda, const float *B, int ldb, const float *beta,
                           float *C, int ldc)
{
    return cublasSgemmStridedBatched(handle, transa, transb, m, n, k, alpha, A, lda, 0, B, ldb, 0,
                                     beta, C, ldc, 0, 1);
}
/* NOLINTEND(readability-non-const-parameter) */
