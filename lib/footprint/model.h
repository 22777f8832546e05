/* A kernel as a small tree, with its helper functions inlined. Every variable and temporary is
 * private memory, and all control flow is blocks, loops and jumps to the end of a block. */
#ifndef OT_FOOTPRINT_MODEL_H
#define OT_FOOTPRINT_MODEL_H

#include "footprint/footprint.h"

enum type_kind { TYPE_OPAQUE, TYPE_SIGNED, TYPE_UNSIGNED, TYPE_BOOL, TYPE_REAL, TYPE_POINTER };

/* The values of longer vectors are not followed. An image counts as a pointer. */
enum { MAX_LANES = 4 };

struct type {
    uint8_t kind, lanes;
    uint32_t lane_bytes; /* what is opaque has one lane */
};

/* Where an address may point. Local memory is neither. */
enum { SPACE_PRIVATE = 1, SPACE_ARGUMENT = 2 };

enum { MODE_READ = 1, MODE_WRITE = 2, MODE_ATOMIC = 4 };

enum operation {
    DO_NOTHING,
    DO_UNKNOWN,   /* runs a and b; its value is not followed */
    DO_NUMBER,    /* `number`, or the bits of a double */
    DO_ARGUMENT,  /* a scalar in the argument `number` >> 32, at the offset in its low bits */
    DO_ADDRESS,   /* of the variable `number` */
    DO_ELSEWHERE, /* runs a; an address in neither space */
    DO_OFFSET,    /* the address a + b * `number` */
    DO_LOAD,      /* from a */
    DO_STORE,     /* b to a */
    DO_COPY,      /* from b to a */
    DO_TOUCH,     /* b elements at a, c elements apart; with no b, any bytes of a's argument */
    DO_PIXEL,     /* of the image a at b; `number` is the rank */
    DO_CONVERT,   /* a */
    DO_CONCAT,    /* the lanes of a, then those of b */
    DO_QUERY,     /* the query `number` of the axis or image a */
    DO_NEGATE,    /* a */
    DO_ADD,       /* a and b, lane by lane, from here to DO_NOT_EQUAL */
    DO_SUBTRACT,
    DO_MULTIPLY,
    DO_DIVIDE,
    DO_REMAINDER,
    DO_SHIFT_LEFT,
    DO_SHIFT_RIGHT,
    DO_AND,
    DO_OR,
    DO_XOR,
    DO_MIN,
    DO_MAX,
    DO_LESS,
    DO_LESS_OR_EQUAL,
    DO_GREATER,
    DO_GREATER_OR_EQUAL,
    DO_EQUAL,
    DO_NOT_EQUAL,
    DO_SEQUENCE, /* a, then b, which gives the value */
    DO_IF,       /* a, then b or c */
    DO_BLOCK,    /* a */
    DO_JUMP,     /* to the end of the block `number` */
    DO_LOOP,     /* a, until it jumps out; the variables from b to before c last an iteration */
};

enum query {
    QUERY_GLOBAL_ID,
    QUERY_LOCAL_ID,
    QUERY_GROUP_ID,
    QUERY_GLOBAL_SIZE,
    QUERY_LOCAL_SIZE,
    QUERY_ENQUEUED_LOCAL_SIZE,
    QUERY_GROUP_COUNT,
    QUERY_GLOBAL_OFFSET,
    QUERY_RANK,
    QUERY_IMAGE_WIDTH,
    QUERY_IMAGE_HEIGHT,
    QUERY_IMAGE_DEPTH,
};

/* An index; node 0 does nothing. */
typedef uint32_t node_ref;

struct model_node {
    uint8_t operation;
    uint8_t spaces, source_spaces; /* of a, and of a copy's b */
    uint8_t mode;                  /* of an access to a */
    bool is_needed;                /* these two are set by the slice */
    bool is_used;                  /* its value is needed too */
    struct type type;
    node_ref a, b, c;
    int64_t number;
};

/* A variable's bytes are followed in cells, each as large as its smallest scalar. */
struct variable {
    uint32_t bytes, cell_bytes;
    uint32_t first_cell, cell_count; /* only needed variables have any */
    bool is_needed;
    bool has_escaped; /* its address is used for more than a load or a store */
};

/* The first variables hold the kernel's arguments. */
struct model_argument {
    struct type type;
    bool is_local, is_global; /* of a pointer; observation follows only global ones */
    bool may_be_written;
};

struct kernel_model {
    ARRAY(struct model_node) nodes;
    ARRAY(struct variable) variables;
    ARRAY(struct model_argument) arguments;
    node_ref body;
    uint32_t cell_count;
    bool has_goto;          /* so the tree does not say what runs */
    char *observing_source; /* null if it cannot be observed */
    const char *standard;   /* the option to build that with */
    uint32_t granule;       /* divides the size of each access that is observed */
};

static inline bool type_is_integer(struct type type)
{
    return type.kind == TYPE_SIGNED || type.kind == TYPE_UNSIGNED || type.kind == TYPE_BOOL;
}

/* Without the padding of a vector of three. */
static inline uint32_t type_bytes(struct type type)
{
    return type.lanes * type.lane_bytes;
}

/* False if the argument's value cannot change a footprint. */
static inline bool model_depends_on(const struct kernel_model *model, uint32_t argument)
{
    return model->variables.items[argument].is_needed;
}

/* The variable that an address is plainly in, or null. */
static inline struct variable *model_root(const struct kernel_model *model, node_ref address)
{
    const struct model_node *node = &model->nodes.items[address];
    while (node->operation == DO_OFFSET || node->operation == DO_SEQUENCE)
        node = &model->nodes.items[node->operation == DO_OFFSET ? node->a : node->b];
    return node->operation == DO_ADDRESS ? &model->variables.items[node->number] : NULL;
}

/* In slice.c. Marks what decides the kernel's addresses, and gives those variables their cells. */
void ot_model_slice(struct kernel_model *model);

#endif
