/* Integers and addresses that are affine in the variables of a box.
 *
 * A box is a set of work-items and loop iterations: each variable runs from 0 to before its count.
 * An operation whose result is not affine over the whole box asks for the box to be split, and
 * meanwhile gives a range that holds the result. */
#ifndef OT_FOOTPRINT_AFFINE_H
#define OT_FOOTPRINT_AFFINE_H

#include "footprint/model.h"

enum { BOX_VARIABLES = REGION_MAX_RANK };

/* It holds both long and ulong, and the product of two longs. */
__extension__ typedef __int128 wide;

enum value_kind {
    VALUE_UNKNOWN,
    VALUE_INTEGER,
    VALUE_REAL,      /* `constant` has the bits of a double */
    VALUE_ARGUMENT,  /* an offset from the pointer argument `object` */
    VALUE_VARIABLE,  /* an offset in the variable `object` */
    VALUE_ELSEWHERE, /* an address that does not matter */
};

/* constant + the sum of steps[v] * variable v + something from 0 to slack. Unknown when zeroed. */
struct value {
    wide constant, slack;
    int64_t steps[BOX_VARIABLES];
    uint32_t kind, object;
};

struct split {
    int variable;
    int64_t at;       /* the values below it, and the others */
    bool is_periodic; /* instead, the variable becomes at * one variable + another */
};

struct box {
    int64_t counts[BOX_VARIABLES]; /* a variable that is free has 1 */
    uint32_t splittable;           /* a bit for each variable */
    bool has_split;
    struct split split; /* the first that was asked for */
};

enum truth { IS_FALSE, IS_TRUE, IS_UNDECIDED };

static inline struct value integer_value(wide constant)
{
    return (struct value){.constant = constant, .kind = VALUE_INTEGER};
}

static inline bool value_is_exact(const struct value *value)
{
    return value->kind != VALUE_UNKNOWN && value->slack == 0;
}

/* False if it cannot be done. */
bool ot_box_ask_split(struct box *box, struct split split);
/* Asks for a split that brings the value nearer to a constant. */
void ot_box_enumerate(struct box *box, const struct value *value);

bool ot_value_is_constant(const struct value *value);
bool ot_values_equal(const struct value *a, const struct value *b);
void ot_value_bounds(const struct box *box, const struct value *value, wide *low, wide *high);
/* A value that holds both. */
struct value ot_value_join(const struct box *box, const struct value *a, const struct value *b);
/* Adds factor * term to the sum, which keeps its kind. False if that overflows. */
bool ot_value_add(struct value *sum, const struct value *term, int64_t factor);
enum truth ot_value_is_below(struct box *box, const struct value *value, wide limit);
enum truth ot_value_is_zero(struct box *box, const struct value *value);
/* Rounds down. The divisor is positive. */
struct value ot_value_divide(struct box *box, const struct value *value, wide divisor);
struct value ot_value_modulo(struct box *box, const struct value *value, wide divisor);
/* Wraps an integer into the range of its type. What is no integer becomes all of that range. */
void ot_value_fit(struct box *box, struct value *value, struct type type);

/* In arithmetic.c: OpenCL C's conversions and operators, on one lane. */
struct value ot_value_convert(struct box *box, const struct value *value, struct type to);
struct value ot_value_negate(struct box *box, const struct value *value, struct type type);
/* The type is that of the operands. A comparison gives 0 or 1. */
struct value ot_value_operate(struct box *box, enum operation operation, const struct value *a,
                              const struct value *b, struct type type);
struct value ot_value_offset(struct box *box, const struct value *address,
                             const struct value *index, int64_t scale);
struct value ot_real_value(double real);

#endif
