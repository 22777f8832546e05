/* Matrix products that compute their operands: casts, blocks of 8 and 4 bits, and other ops. */
#include "programs/check.h"
#include "support/tap.h"

#include <stdlib.h>

enum weights { HALF, BRAIN, BYTES, NIBBLES, INTERLEAVED, KINDS };

static int input(struct program *p, optrace_dtype dtype, struct ref_shape shape)
{
    return emit_input(p, dtype, shape, (struct data){DATA_SMALL, 0});
}

static int with_number(struct program *p, enum ref_pointwise op, int a, double number)
{
    return emit_pointwise(p, op, a, emit_scalar(p, OPTRACE_I64, (struct data){DATA_GIVEN, number}),
                          0);
}

static int centred(struct program *p, int a)
{
    return with_number(p, REF_sub, emit_cast(p, a, OPTRACE_F32), 8);
}

/* Blocks of 32 lie along the depth. The stored tensor has that last, or else its columns. */
static int weights(struct program *p, enum weights kind, bool has_depth_last, int64_t depth,
                   int64_t columns)
{
    int64_t blocks = depth / 32, stored = kind == BYTES ? 32 : 16;
    struct ref_shape whole = has_depth_last ? SHAPE(columns, depth) : SHAPE(depth, columns);
    struct ref_shape packed =
        has_depth_last ? SHAPE(columns, blocks, stored) : SHAPE(blocks, stored, columns);
    int axis = has_depth_last ? 2 : 1, w = 0;
    if (kind <= BRAIN) {
        w = emit_cast(p, input(p, kind == HALF ? OPTRACE_F16 : OPTRACE_BF16, whole), OPTRACE_F32);
        return has_depth_last ? EMIT1(p, transpose, w, 0, 1) : w;
    }
    if (kind == BYTES) {
        w = emit_cast(p, input(p, OPTRACE_I8, packed), OPTRACE_F32);
    } else {
        w = emit_input(p, OPTRACE_U8, packed, (struct data){DATA_INDEX, 256});
        int low = centred(p, with_number(p, REF_bitwise_and, w, 15));
        int high = centred(p, with_number(p, REF_bitwise_right_shift, w, 4));
        packed.sizes[axis] = 32;
        w = kind == NIBBLES
                ? EMIT2(p, cat, low, high, axis)
                : emit_shaped(p, DO_reshape, EMIT2(p, stack, low, high, axis + 1), packed);
    }
    packed.sizes[axis] = 1;
    w = emit_pointwise(p, REF_mul, w, input(p, OPTRACE_F16, packed), 0);
    w = emit_shaped(p, DO_reshape, w, whole);
    return has_depth_last ? EMIT1(p, transpose, w, 0, 1) : w;
}

static void test_weights(enum weights kind, bool has_depth_last, bool tries_all)
{
    static const char *const names[] = {"f16", "bf16", "8-bit blocks", "4-bit blocks",
                                        "interleaved 4-bit blocks"};
    static const int64_t rows[] = {1, 19, 4, 2, 7, 101};
    struct program *p = new_traced_program();
    for (int i = 0; i < COUNT(rows); i++) {
        if (!tries_all && i != 1 && i != ((int)kind + has_depth_last) % 2 * 2)
            continue;
        int64_t depth = (rows[i] == 19 ? 544 : 96) + (kind <= BRAIN ? 5 : 0);
        int x = input(p, OPTRACE_F32, SHAPE(rows[i], depth));
        int y = EMIT2(p, matmul, x, weights(p, kind, has_depth_last, depth, 37), 0);
        emit_keep(p, emit_pointwise(p, REF_add, y, input(p, OPTRACE_F32, SHAPE(37)), 0));
    }
    test_program(p, names[kind],
                 has_depth_last ? "stored as [columns, depth]" : "stored as [depth, columns]");
}

static void test_other_operands(void)
{
    struct program *p = new_traced_program();
    int a = input(p, OPTRACE_F32, SHAPE(23, 37)), b = input(p, OPTRACE_F32, SHAPE(23, 21));
    int scaled = emit_pointwise(p, REF_mul, a, input(p, OPTRACE_F32, SHAPE(37)), 0);
    int shifted = emit_pointwise(p, REF_add, b, input(p, OPTRACE_F32, SHAPE(23, 1)), 0);
    emit_keep(p, EMIT2(p, matmul, EMIT1(p, transpose, scaled, 0, 1), shifted, 0));

    /* Dividing by the lanes past the depth would give NaN. */
    int signs = emit_input(p, OPTRACE_F32, SHAPE(21, 37), (struct data){DATA_SIGNS, 3});
    int inverses = emit_pointwise(p, REF_div, input(p, OPTRACE_F32, SHAPE(21, 37)), signs, 0);
    emit_keep(p, EMIT2(p, matmul, inverses, input(p, OPTRACE_F32, SHAPE(37)), 0));

    int index = emit_input(p, OPTRACE_I32, SHAPE(19), (struct data){DATA_INDEX, 23});
    emit_keep(p, EMIT2(p, matmul, EMIT2(p, index_select, a, index, 0),
                       input(p, OPTRACE_F32, SHAPE(37, 18)), 0));

    /* What the operand is made from changes before the product, and then through it. */
    int halves = input(p, OPTRACE_F16, SHAPE(19, 19)), early = emit_cast(p, halves, OPTRACE_F32);
    EMIT2(p, copy, halves, input(p, OPTRACE_F16, SHAPE(19)), 0);
    EMIT2(p, copy, halves, EMIT2(p, matmul, early, emit_cast(p, halves, OPTRACE_F32), 0), 0);
    emit_keep(p, halves);
    test_program(p, "a product of", "sums, quotients, picked rows and overwritten tensors");
}

static optrace_tensor unpacked(optrace_tensor w, optrace_tensor scales)
{
    optrace_tensor halves[] = {optrace_bitwise_and(w, optrace_scalar_int(15)),
                               optrace_bitwise_right_shift(w, optrace_scalar_int(4))};
    optrace_tensor joined = optrace_cast(optrace_cat(2, halves, 2), OPTRACE_F32);
    return optrace_mul(optrace_sub(joined, optrace_scalar(8)), scales);
}

/* From the second call on, the sizes are symbols. */
static void test_no_temporary(int64_t rows, int64_t columns, int64_t blocks)
{
    int64_t depth = 32 * blocks;
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor x = optrace_ones(OPTRACE_F32, 2, (int64_t[]){rows, depth});
    optrace_tensor w = optrace_ones(OPTRACE_U8, 3, (int64_t[]){columns, blocks, 16});
    optrace_tensor scales = optrace_ones(OPTRACE_F16, 3, (int64_t[]){columns, blocks, 1});
    int64_t launches = optrace_counter("kernel_launches");
    optrace_scope trace = optrace_enter_trace("layer");
    optrace_tensor matrix = optrace_reshape(unpacked(w, scales), 2, (int64_t[]){columns, depth});
    optrace_tensor y =
        optrace_keep(optrace_neg(optrace_matmul(x, optrace_transpose(matrix, 0, 1))));
    optrace_exit(trace);
    launches = optrace_counter("kernel_launches") - launches;
    float last = 0;
    optrace_read(optrace_select(optrace_flatten(y), 0, -1), &last, sizeof last);
    tap_ok(launches == 1 && last == 7.5F * (float)depth,
           "%d row(s) times 4-bit blocks take one launch", (int)rows);
    optrace_exit(arena);
}

int main(void)
{
    keep_no_kernels();
    if (!have_device())
        return 0;
    bool tries_all = getenv("OPTRACE_TEST_ALL");
    for (int kind = 0; kind < KINDS; kind++)
        for (int has_depth_last = 0; has_depth_last < 2; has_depth_last++)
            if (tries_all || (kind != BRAIN && kind != INTERLEAVED) ||
                has_depth_last == (kind == INTERLEAVED))
                test_weights((enum weights)kind, has_depth_last, tries_all);
    test_other_operands();
    test_no_temporary(1, 512, 8);
    test_no_temporary(1, 300, 5);
    test_no_temporary(400, 512, 8);
    test_no_temporary(3, 300, 5);
    return tap_done();
}
