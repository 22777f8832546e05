/* The derivatives that the op table gives. */
#ifndef OT_TRANSFORM_DERIVATIVE_H
#define OT_TRANSFORM_DERIVATIVE_H

#include "transform/tensors.h"

/* A mask has a bit for each parameter's position, and this one for the result. */
enum { RESULT_POSITION = MAX_OP_PARAMETERS };

/* From the gradient of an op's result to those of its arguments. */
struct pull_back {
    union op_value arguments[MAX_OP_PARAMETERS]; /* those that the wanted gradients use */
    optrace_tensor result, grad;
    unsigned wanted;
    /* Each still has to be fitted to its argument's form. */
    optrace_tensor gradients[MAX_OP_PARAMETERS];
};

struct derivative {
    void (*compute)(struct pull_back *call);
    unsigned defined, zero;
    /* For each gradient, the tensors whose elements it uses, and those whose forms it uses. */
    unsigned reads[MAX_OP_PARAMETERS], shapes[MAX_OP_PARAMETERS];
};

/* Generated. Null for an op that has no formulas. */
extern const struct derivative *const ot_derivatives[OP_COUNT];

/* `uses` is a derivative's `reads` or `shapes`. */
static inline unsigned used_by(const unsigned *uses, unsigned wanted)
{
    unsigned used = 0;
    for (int i = 0; wanted >> i; i++)
        used |= wanted >> i & 1 ? uses[i] : 0;
    return used;
}

/* It may replace the call's tensors by converted ones. Autocast must be off. */
void ot_pull_back(enum op op, struct pull_back *call, optrace_dtype result_dtype);

enum { OP_NAME_BYTES = 96 };

/* What has no derivative: "optrace_sort", or "the kernel 'saxpy'". */
struct op_name {
    char string[OP_NAME_BYTES];
};

/* `op` may be a part of the program's call, `called`. */
struct op_name ot_name_of_op(enum op called, enum op op);
struct op_name ot_name_of_request(const struct context *context, const struct request *request);
void ot_refuse_derivative(const struct op_name *name, call_site site);

#endif
