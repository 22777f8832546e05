/* The reference interpreter's computing ops. Every result is a new row-major tensor. */
#ifndef T_REFERENCE_OPS_H
#define T_REFERENCE_OPS_H

#include "reference/tensor.h"

enum ref_pointwise {
#define POINTWISE(name, ...) REF_##name,
#include "reference/pointwise.def"
#undef POINTWISE
    REF_POINTWISE_OPS
};

enum ref_rule {
    RULE_PROMOTE, /* any dtype */
    RULE_NUMBER,  /* any but bool */
    RULE_POWER,   /* bool becomes i64 */
    RULE_FLOAT,   /* integers become f32 */
    RULE_COMPARE, /* any dtype, giving bool */
    RULE_SELECT,  /* a bool or a u8, then any dtype */
    RULE_LOGICAL, /* each operand becomes a bool */
    RULE_BITS,    /* any but floats */
    RULE_INTEGER
};

/* What it takes to bound an op over ranges, beyond trying their ends and zero. */
enum ref_habit {
    HABIT_PLAIN,
    HABIT_PRODUCT, /* it may join a later addition unrounded */
    HABIT_PICKS,   /* either of two zeros may win */
    HABIT_TURNS,   /* it has a smooth peak or trough away from zero */
    HABIT_MEETS,   /* it changes where its operands are equal */
    HABIT_JUMPS    /* it can be bounded at single points only */
};

struct ref_pointwise_info {
    const char *name;
    int operands;
    enum ref_rule rule;
    enum ref_habit habit;
    double ulps;
    double (*real)(double a, double b, double c);
    int64_t (*whole)(int64_t a, int64_t b, int64_t c, int bits);
};

extern const struct ref_pointwise_info ref_pointwise_ops[REF_POINTWISE_OPS];

optrace_dtype ref_common_dtype(int count, const struct ref_tensor *operands);
/* False if the op refuses these dtypes. */
bool ref_pointwise_dtype(enum ref_pointwise op, const struct ref_tensor *operands,
                         optrace_dtype *result);
/* One element, from operands that already have the dtype that the op computes in. */
struct ref_value ref_apply(enum ref_pointwise op, optrace_dtype dtype,
                           const struct ref_value *operands);
struct ref_tensor ref_pointwise(enum ref_pointwise op, const struct ref_tensor *operands);

enum ref_reduction {
    REF_sum,
    REF_prod,
    REF_amax,
    REF_amin,
    REF_argmax,
    REF_argmin,
    REF_any,
    REF_all,
    REF_mean, /* this and the rest take floats only */
    REF_var,
    REF_std,
    REF_logsumexp,
    REF_softmax,
    REF_log_softmax,
    REF_REDUCTIONS
};

extern const char *const ref_reduction_names[REF_REDUCTIONS];

bool ref_can_reduce(enum ref_reduction op, optrace_dtype dtype, int64_t length);
/* What adding the terms in any order may give. The dtype is f32, f64 or an integer. */
struct ref_value ref_total(const struct ref_value *terms, int64_t count, optrace_dtype dtype);
struct ref_tensor ref_reduce(enum ref_reduction op, struct ref_tensor a, int axis, int correction);
struct ref_tensor ref_layer_norm(struct ref_tensor a, struct ref_tensor weight,
                                 struct ref_tensor bias, double epsilon);

struct ref_tensor ref_matmul(struct ref_tensor a, struct ref_tensor b);
/* The settings are two strides, two paddings, two dilations and the groups. One axis takes the
 * second of each pair. */
struct ref_tensor ref_convolve(struct ref_tensor a, struct ref_tensor weight,
                               const struct ref_tensor *bias, const int64_t *settings);
struct ref_tensor ref_gather(struct ref_tensor a, int axis, struct ref_tensor index);
struct ref_tensor ref_index_select(struct ref_tensor a, int axis, struct ref_tensor index);
struct ref_tensor ref_one_hot(struct ref_tensor index, int64_t classes);

enum { REF_MAX_PARTS = 4 };

struct ref_tensor ref_cat(int count, const struct ref_tensor *parts, int axis);
struct ref_tensor ref_stack(int count, const struct ref_tensor *parts, int axis);

#endif
