#include "matrix.h"

struct matrix new_matrix(enum format format, int64_t rows, int64_t columns)
{
    static const optrace_dtype dtypes[] = {[FORMAT_F32] = OPTRACE_F32,
                                           [FORMAT_F16] = OPTRACE_F16,
                                           [FORMAT_BF16] = OPTRACE_BF16,
                                           [FORMAT_Q8] = OPTRACE_I8,
                                           [FORMAT_Q4] = OPTRACE_U8};
    if (format < FORMAT_Q8)
        return (struct matrix){.values = optrace_empty(dtypes[format], DIMS(rows, columns))};
    int64_t blocks = columns / BLOCK, bytes = format == FORMAT_Q8 ? BLOCK : BLOCK / 2;
    return (struct matrix){optrace_empty(dtypes[format], DIMS(rows, blocks, bytes)),
                           optrace_empty(OPTRACE_F16, DIMS(rows, blocks, 1))};
}

int64_t bytes_of(optrace_tensor t)
{
    if (!t.id)
        return 0;
    optrace_dtype dtype = optrace_dtype_of(t);
    return optrace_numel(t) * (dtype == OPTRACE_F32                         ? 4
                               : dtype == OPTRACE_I8 || dtype == OPTRACE_U8 ? 1
                                                                            : 2);
}

static optrace_tensor in_f32(optrace_tensor t)
{
    return optrace_dtype_of(t) == OPTRACE_F32 ? t : optrace_cast(t, OPTRACE_F32);
}

/* A block of zeros has a scale of 0. */
static optrace_tensor in_units_of(optrace_tensor blocks, optrace_tensor scales)
{
    optrace_tensor zero = optrace_scalar(0);
    return optrace_mul(blocks,
                       optrace_where(optrace_eq(scales, zero), zero, optrace_reciprocal(scales)));
}

/* value = scale * q, for q from -127 to 127 */
static struct matrix quantise_to_8_bits(optrace_tensor blocks)
{
    optrace_tensor scales = optrace_div(optrace_amax(optrace_abs(blocks), -1), optrace_scalar(127));
    return (struct matrix){optrace_round(in_units_of(blocks, scales)), scales};
}

/* value = scale * (q - 8), for q from 0 to 15. The value that is farthest from 0 gets q = 0. A byte
 * has a q of the block's first half in its low bits, and one of the second half in its high bits.
 */
static struct matrix quantise_to_4_bits(optrace_tensor blocks)
{
    optrace_tensor high = optrace_amax(blocks, -1), low = optrace_amin(blocks, -1);
    optrace_tensor farthest = optrace_where(optrace_gt(high, optrace_neg(low)), high, low);
    optrace_tensor scales = optrace_div(farthest, optrace_scalar(-8));
    optrace_tensor q = optrace_floor(optrace_add(in_units_of(blocks, scales), optrace_scalar(8.5)));
    q = optrace_minimum(q, optrace_scalar(15));
    optrace_tensor second =
        optrace_mul(optrace_narrow(q, -1, BLOCK / 2, BLOCK / 2), optrace_scalar(16));
    return (struct matrix){optrace_add(optrace_narrow(q, -1, 0, BLOCK / 2), second), scales};
}

static void store_at(optrace_tensor whole, int64_t row, int64_t column, optrace_tensor part)
{
    optrace_tensor rows = optrace_narrow(whole, 0, row, optrace_size(part, 0));
    optrace_copy(optrace_narrow(rows, 1, column, optrace_size(part, 1)), part);
}

void store_in_matrix(struct matrix matrix, int64_t row, int64_t column, optrace_tensor part)
{
    if (!matrix.scales.id) {
        store_at(matrix.values, row, column, part);
        return;
    }
    optrace_tensor blocks = optrace_reshape(in_f32(part), DIMS(optrace_size(part, 0), -1, BLOCK));
    struct matrix rounded = optrace_dtype_of(matrix.values) == OPTRACE_I8
                                ? quantise_to_8_bits(blocks)
                                : quantise_to_4_bits(blocks);
    store_at(matrix.values, row, column / BLOCK, rounded.values);
    store_at(matrix.scales, row, column / BLOCK, rounded.scales);
}

static optrace_tensor unpacked(optrace_tensor bytes)
{
    optrace_tensor words = optrace_cast(bytes, OPTRACE_I32);
    optrace_tensor halves[] = {optrace_bitwise_and(words, optrace_scalar_int(15)),
                               optrace_bitwise_right_shift(words, optrace_scalar_int(4))};
    return optrace_sub(in_f32(optrace_cat(2, halves, -1)), optrace_scalar(8));
}

static optrace_tensor dequantised(struct matrix matrix)
{
    if (!matrix.scales.id)
        return in_f32(matrix.values);
    optrace_tensor q = optrace_dtype_of(matrix.values) == OPTRACE_I8 ? in_f32(matrix.values)
                                                                     : unpacked(matrix.values);
    return optrace_reshape(optrace_mul(q, matrix.scales), DIMS(optrace_size(q, 0), -1));
}

optrace_tensor multiply(optrace_tensor x, struct matrix matrix)
{
    return optrace_matmul(x, optrace_transpose(dequantised(matrix), 0, 1));
}

optrace_tensor rows_of(struct matrix matrix, optrace_tensor indices)
{
    matrix.values = optrace_index_select(matrix.values, 0, indices);
    if (matrix.scales.id)
        matrix.scales = optrace_index_select(matrix.scales, 0, indices);
    return dequantised(matrix);
}
