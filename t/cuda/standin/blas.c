/* cuBLAS's batched products, from their definition: column-major, c = alpha a b + beta c. */
#include "standin.h"

#include <cublas_v2.h>
#include <math.h>
#include <stdlib.h>

struct cublasContext {
    struct object object;
    CUstream stream;
    cublasMath_t mode;
};

struct matrix {
    const void *start;
    cublasOperation_t operation;
    int64_t leading, stride;
    cudaDataType type;
    struct allocation *allocation;
};

struct product {
    struct command command;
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

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode)
{
    if (!standin_is(handle, BLAS))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    handle->mode = mode;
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

static size_t bytes_of(cudaDataType type)
{
    return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2;
}

/* A float of 16 bits, from its definition. */
struct format {
    int fraction_bits, bias, infinity;
};

static struct format format_of(cudaDataType type)
{
    return type == CUDA_R_16F ? (struct format){10, 15, 0x7c00} : (struct format){7, 127, 0x7f80};
}

static double decode(uint16_t bits, struct format format)
{
    int magnitude = bits & 0x7fff, exponent = magnitude >> format.fraction_bits;
    int steps = exponent > 1 ? exponent - 1 : 0;
    double value = magnitude > format.infinity ? NAN
                   : magnitude == format.infinity
                       ? INFINITY
                       : ldexp(magnitude - (steps << format.fraction_bits),
                               steps + 1 - format.bias - format.fraction_bits);
    return bits & 0x8000 ? -value : value;
}

static uint16_t encode(float value, struct format format)
{
    int magnitude = isnan(value) ? 0x7fff : format.infinity;
    if (isfinite(value)) {
        int steps = value == 0 ? 0 : (int)fmax(ilogbf(value) + format.bias - 1, 0);
        double units = rint(ldexp(fabsf(value), format.bias + format.fraction_bits - 1 - steps));
        magnitude = (int)fmin(units + (steps << format.fraction_bits), format.infinity);
    }
    return (uint16_t)(magnitude | (signbit(value) ? 0x8000 : 0));
}

static double element(const struct matrix *matrix, int batch, int row, int column)
{
    int64_t index = index_of(matrix, batch, row, column);
    if (bytes_of(matrix->type) == 2)
        return decode(((const uint16_t *)matrix->start)[index], format_of(matrix->type));
    return matrix->type == CUDA_R_32F ? ((const float *)matrix->start)[index]
                                      : ((const double *)matrix->start)[index];
}

static void compute(const struct product *product, int batch, int row, int column)
{
    double sum = 0;
    for (int k = 0; k < product->depth; k++)
        sum += element(&product->a, batch, row, k) * element(&product->b, batch, k, column);
    sum *= product->alpha;
    if (product->beta != 0)
        sum += product->beta * element(&product->c, batch, row, column);
    int64_t index = index_of(&product->c, batch, row, column);
    if (bytes_of(product->c.type) == 2)
        ((uint16_t *)product->c.start)[index] = encode((float)sum, format_of(product->c.type));
    else if (product->c.type == CUDA_R_32F)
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
        matrix->stride < 0 || (uintptr_t)matrix->start % bytes_of(matrix->type))
        return false;
    int64_t last = index_of(matrix, product->batches - 1, rows - 1, columns - 1);
    matrix->allocation =
        standin_hold((uintptr_t)matrix->start, (size_t)(last + 1) * bytes_of(matrix->type));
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
#define DEFINE_GEMM(name, type, code)                                                              \
    cublasStatus_t name(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, \
                        int m, int n, int k, const type *alpha, const type *A, int lda,            \
                        long long strideA, const type *B, int ldb, long long strideB,              \
                        const type *beta, type *C, int ldc, long long strideC, int batchCount)     \
    {                                                                                              \
        struct product product = {{.run = run_product},                                            \
                                  m,                                                               \
                                  n,                                                               \
                                  k,                                                               \
                                  batchCount,                                                      \
                                  *alpha,                                                          \
                                  *beta,                                                           \
                                  {A, transa, lda, strideA, code, NULL},                           \
                                  {B, transb, ldb, strideB, code, NULL},                           \
                                  {C, CUBLAS_OP_N, ldc, strideC, code, NULL}};                     \
        return multiply(handle, product) == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS                   \
                                                         : CUBLAS_STATUS_EXECUTION_FAILED;         \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* NOLINTBEGIN(readability-non-const-parameter): C is written when the product runs */
DEFINE_GEMM(cublasSgemmStridedBatched, float, CUDA_R_32F)
DEFINE_GEMM(cublasDgemmStridedBatched, double, CUDA_R_64F)

/* Only for 16-bit operands whose sums are made in f32, the parts of a split one too. */
cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa,
                                          cublasOperation_t transb, int m, int n, int k,
                                          const void *alpha, const void *A, cudaDataType Atype,
                                          int lda, long long strideA, const void *B,
                                          cudaDataType Btype, int ldb, long long strideB,
                                          const void *beta, void *C, cudaDataType Ctype, int ldc,
                                          long long strideC, int batchCount,
                                          cublasComputeType_t computeType, cublasGemmAlgo_t algo)
{
    if (!standin_is(handle, BLAS))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    if ((Atype != CUDA_R_16F && Atype != CUDA_R_16BF) || Btype != Atype ||
        (Ctype != Atype && Ctype != CUDA_R_32F) || computeType != CUBLAS_COMPUTE_32F ||
        algo != CUBLAS_GEMM_DEFAULT ||
        !(handle->mode & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    struct product product = {{.run = run_product},
                              m,
                              n,
                              k,
                              batchCount,
                              *(const float *)alpha,
                              *(const float *)beta,
                              {A, transa, lda, strideA, Atype, NULL},
                              {B, transb, ldb, strideB, Btype, NULL},
                              {C, CUBLAS_OP_N, ldc, strideC, Ctype, NULL}};
    return multiply(handle, product) == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS
                                                     : CUBLAS_STATUS_EXECUTION_FAILED;
}

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t transa,
                           cublasOperation_t transb, int m, int n, int k, const float *alpha,
                           const float *A, int lda, const float *B, int ldb, const float *beta,
                           float *C, int ldc)
{
    return cublasSgemmStridedBatched(handle, transa, transb, m, n, k, alpha, A, lda, 0, B, ldb, 0,
                                     beta, C, ldc, 0, 1);
}
/* NOLINTEND(readability-non-const-parameter) */
