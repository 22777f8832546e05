/* The one notion of a size: a constant, or an expression in symbols that have bounds. Extents,
 * strides, offsets and counts of groups are all sizes. Expressions are interned, so two sizes are
 * equal for every value of the symbols if their bits are equal. */
#ifndef OT_SIZE_SIZE_H
#define OT_SIZE_SIZE_H

#include "core/arithmetic.h"
#include "core/text.h"

#include <stdbool.h>

/* Twice a constant, or the address of an expression plus 1. Zeroed, it is 0. */
struct size {
    int64_t bits;
};

enum size_operator { SIZE_ADD, SIZE_SUB, SIZE_MUL, SIZE_CEIL_DIV, SIZE_LESSER, SIZE_GREATER };

struct size_values {
    int64_t hint;      /* a typical value; it may guide choices, but proves nothing */
    int64_t low, high; /* over the whole range, both included */
    int64_t actual;    /* in the call that is being planned */
};

static inline struct size size_of(int64_t constant)
{
    return (struct size){2 * constant};
}

/* For a limit such as INT64_MAX. The result leaves room for arithmetic. */
static inline struct size size_of_limit(int64_t limit)
{
    return size_of(min_i64(limit, INT64_MAX / 8));
}

static inline bool size_is_constant(struct size size)
{
    return !(size.bits & 1);
}

static inline bool size_equal(struct size a, struct size b)
{
    return a.bits == b.bits;
}

static inline bool size_is(struct size size, int64_t constant)
{
    return size.bits == 2 * constant;
}

/* These serve the functions below where a size is no constant. */
struct size ot_size_apply(enum size_operator op, struct size a, struct size b);
struct size_values ot_size_values(struct size size);
bool ot_size_is_multiple(struct size size, int64_t divisor);
int64_t ot_size_fix(struct size size);
bool ot_size_at_most(struct size a, struct size b);

static inline int64_t size_actual(struct size size)
{
    return size_is_constant(size) ? size.bits / 2 : ot_size_values(size).actual;
}

static inline int64_t size_hint(struct size size)
{
    return size_is_constant(size) ? size.bits / 2 : ot_size_values(size).hint;
}

static inline int64_t size_low(struct size size)
{
    return size_is_constant(size) ? size.bits / 2 : ot_size_values(size).low;
}

static inline int64_t size_high(struct size size)
{
    return size_is_constant(size) ? size.bits / 2 : ot_size_values(size).high;
}

static inline bool size_is_multiple(struct size size, int64_t divisor)
{
    return size_is_constant(size) ? size.bits / 2 % divisor == 0
                                  : ot_size_is_multiple(size, divisor);
}

#define SIZE_OPERATION(name, op, constant)                                                        \
    static inline struct size name(struct size left, struct size right)                           \
    {                                                                                             \
        int64_t a = left.bits / 2, b = right.bits / 2;                                            \
        return (left.bits | right.bits) & 1 ? ot_size_apply(op, left, right) : size_of(constant); \
    }

SIZE_OPERATION(size_add, SIZE_ADD, a + b)
SIZE_OPERATION(size_sub, SIZE_SUB, a - b)
SIZE_OPERATION(size_mul, SIZE_MUL, (a * b))
SIZE_OPERATION(size_ceil_div, SIZE_CEIL_DIV, ceil_div(a, b))
SIZE_OPERATION(size_min, SIZE_LESSER, min_i64(a, b))
SIZE_OPERATION(size_max, SIZE_GREATER, max_i64(a, b))
#undef SIZE_OPERATION

/* Answers for the actual values. Unless the bounds prove the answer, it becomes a condition of the
 * plan's range. */
static inline bool size_at_most(struct size a, struct size b)
{
    return (a.bits | b.bits) & 1 ? ot_size_at_most(a, b) : a.bits <= b.bits;
}

/* Gives the actual value, for code that cannot take an expression. The plan holds for that alone.
 */
static inline int64_t size_fix(struct size size)
{
    return size_is_constant(size) ? size.bits / 2 : ot_size_fix(size);
}

/* Whether `divisor` divides `size` as a polynomial, and so for every value of the symbols. */
bool ot_size_divide(struct size size, struct size divisor, struct size *quotient);

/* For a >= 0 and b > 0. */
static inline struct size size_floor_div(struct size a, struct size b)
{
    struct size quotient;
    if (ot_size_divide(a, b, &quotient))
        return quotient;
    return size_sub(size_ceil_div(size_add(a, size_of(1)), b), size_of(1));
}

static inline struct size size_round_up(struct size size, int64_t multiple)
{
    return size_mul(size_ceil_div(size, size_of(multiple)), size_of(multiple));
}

/* "128 * s0 + 64" */
void ot_size_print(struct size size, struct text *out);

#endif
