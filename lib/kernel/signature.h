/* What a user declares about a kernel: "step(out f32 y[n], in f32 x[n], f32 a) group[64]". */
#ifndef OT_KERNEL_SIGNATURE_H
#define OT_KERNEL_SIGNATURE_H

#include "core/dtype.h"
#include "core/grid.h"
#include "core/memory.h"

enum { SIGNATURE_NAME_BYTES = 64, MAX_KERNEL_PARAMETERS = 64 };

enum parameter_role {
    ROLE_SCALAR = 0,
    ROLE_IN = 1,
    ROLE_OUT = 2,
    ROLE_INOUT = ROLE_IN | ROLE_OUT,
    ROLE_LOCAL = 4, /* memory that a group shares; it takes no argument */
};

/* A declared size is a number, any size, or FIRST_NAMED_SIZE less the index of its name. */
enum { ANY_SIZE = -1, FIRST_NAMED_SIZE = -2 };

struct signature_name {
    char string[SIGNATURE_NAME_BYTES];
};

struct kernel_parameter {
    struct signature_name name;
    enum parameter_role role;
    optrace_dtype dtype;
    bool takes_any_dtype;
    bool is_strided; /* it has declared sizes; otherwise the kernel sees row-major elements */
    int rank;
    int64_t sizes[OPTRACE_MAX_RANK];
};

/* The size's value is that of an axis of a parameter. */
struct named_size {
    struct signature_name name;
    uint32_t parameter;
    int axis;
};

struct signature {
    struct signature_name name;
    ARRAY(struct kernel_parameter) parameters;
    ARRAY(struct named_size) sizes;
    int argument_count;
    uint32_t group[GRID_AXES]; /* all 0 if none is declared */
    bool is_deterministic;
    bool is_collective; /* others wait for it, so it is called after a failure too */
};

/* The signature starts zeroed, and is released after a failure too. */
bool ot_signature_read(struct signature *signature, const char *text);
void ot_signature_release(struct signature *signature);

static inline bool parameter_is_tensor(const struct kernel_parameter *parameter)
{
    return parameter->role & ROLE_INOUT;
}

static inline bool signature_has_group(const struct signature *signature)
{
    return signature->group[0];
}

#endif
