/* The body of a fused kernel: scalar values over one iteration space, and stores of them.
 * Every load sees memory as it was before the kernel; a store overlaps a load only where both are
 * the same access. */
#ifndef OT_SCHEDULE_BODY_H
#define OT_SCHEDULE_BODY_H

#include "core/index_map.h"
#include "core/memory.h"
#include "scalar/scalar.h"
#include "schedule/layout.h"

enum value_kind {
    VALUE_CONSTANT,
    VALUE_SCALAR, /* subject: a scalar of the graph; code: the dtype that the host rounds it to */
    VALUE_INDEX,  /* subject: an access, whose offset is the value */
    VALUE_LOAD,   /* subject: an access; code: the op of one that takes its node's operands */
    VALUE_CAST,   /* code: the dtype */
    VALUE_APPLY,  /* code: the primitive */
    VALUE_REDUCE, /* code: the op; one that finds a position takes the position too */
    VALUE_PART,   /* code: which further result of its operand, a reduction of the user's */
};

/* A pick takes an index for each axis, after its mask or fill. */
enum { MAX_VALUE_OPERANDS = 1 + OPTRACE_MAX_RANK };

/* Operands are earlier values. The subject of a reduction of the user's is its node. */
struct value {
    enum value_kind kind;
    optrace_dtype type;
    uint32_t code;
    uint32_t subject;
    int operand_count;
    uint32_t operands[MAX_VALUE_OPERANDS];
    union number constant;
    int level; /* the longest chain of reductions that leads to it; set when it is added */
    uint32_t next_in_bucket; /* plus 1 */
};

/* The axes of a tensor along which a load takes computed indices. Unused entries are 0. */
struct indexed_axes {
    int64_t count;
    struct size sizes[OPTRACE_MAX_RANK], strides[OPTRACE_MAX_RANK];
};

struct body_access {
    uint32_t storage; /* NO_INDEX for VALUE_INDEX */
    bool is_loaded;
    struct layout layout; /* leaves room for the indexed axes, within LAYOUT_MAX_RANK */
    struct indexed_axes indexed;
};

struct body_store {
    uint32_t access, value;
};

enum { VALUE_BUCKETS = 32 };

struct body {
    struct scalar_handler handler; /* adds values, and never the same one twice */
    struct size elements;
    /* Reductions run over `length` positions that lie `inner` apart. With none, length is 1. */
    struct size length, inner;
    ARRAY(struct value) values;
    ARRAY(struct body_access) accesses;
    ARRAY(struct body_store) stores;
    uint32_t buckets[VALUE_BUCKETS]; /* the latest value with each hash, plus 1 */
    bool failed;                     /* memory ran out */
};

/* An element of an operand or a result, as a value over the positions of its view. */
struct argument_body {
    struct body body;
    uint32_t value;
};

void ot_body_init(struct body *body, struct size elements);
struct scalar ot_body_add(struct body *body, const struct value *value);
struct scalar ot_body_scalar(const struct body *body, uint32_t value);
/* Finds or adds an access. */
uint32_t ot_body_access(struct body *body, const struct body_access *access);
/* Forgets what has been added since the body was copied. */
void ot_body_go_back(struct body *body, const struct body *copy);
/* Drops the values and accesses that no store needs. */
bool ot_body_prune(struct body *body);
void ot_body_release(struct body *body);

#endif
