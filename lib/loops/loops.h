/* The loop IR: a flat array of instructions, linked into blocks. Each defines at most one value,
 * which has a type and a number of lanes. A scalar operand stands for itself in every lane.
 *
 * An instruction is simplified, shared with an equal one, and hoisted as it is added. */
#ifndef OT_LOOPS_LOOPS_H
#define OT_LOOPS_LOOPS_H

#include "core/index_map.h"
#include "core/text.h"
#include "scalar/scalar.h"
#include "size/size.h"

/* An instruction's position. 0 is the outermost block, and the result of anything that has failed.
 */
typedef uint32_t loop_ref;

enum placement {
    HOISTED,        /* it stands in the outermost block that has its operands */
    HOISTED_EFFECT, /* likewise, and once is enough */
    PINNED,         /* it stands where it was added */
    PINNED_EFFECT,
};

/* NAME, text, placement; then the operands. */
#define LOOP_OPS(X)                                                                                \
    X(BLOCK, "block", PINNED)                                                                      \
    X(FOR, "for", PINNED) /* begin, end, step, and where its interior's steps lie */               \
    X(IF, "if", PINNED)   /* condition */                                                          \
    X(CONSTANT, "constant", HOISTED)                                                               \
    X(PARAMETER, "parameter", HOISTED) /* code: its number */                                      \
    X(GROUP, "group", HOISTED)                                                                     \
    X(THREAD, "thread", HOISTED)                                                                   \
    X(APPLY, "apply", HOISTED) /* code: the primitive */                                           \
    X(MIN, "min", HOISTED)     /* two integers */                                                  \
    X(MAX, "max", HOISTED)                                                                         \
    X(CAST, "cast", HOISTED)     /* to or from f16, it encodes or decodes the stored bits */       \
    X(LIKELY, "likely", HOISTED) /* a condition that an interior may assume */                     \
    X(RAMP, "ramp", HOISTED)     /* the first lane, and the step to the next */                    \
    X(LANE_COUNT, "lane_count", HOISTED) /* position, end; code: the most */                       \
    X(LANE_MASK, "lane_mask", HOISTED)   /* count */                                               \
    X(HALF, "half", HOISTED)             /* a vector; code: 1 for its high half */                 \
    X(SWIZZLE, "swizzle", HOISTED)       /* a CPU's vector; constant: 4 bits a lane */             \
    X(ARRAY, "array", HOISTED)     /* constant: its length; code: its number, or first word */     \
    X(ADDRESS, "address", HOISTED) /* pointer, offset */                                           \
    X(MISALIGNMENT, "misalignment", HOISTED) /* pointer; code: lanes. Gives the way to a vector */ \
    X(LOAD, "load", HOISTED)                 /* pointer, stride, count; the other lanes are 0 */   \
    X(MASKED_LOAD, "masked_load", HOISTED)   /* pointer, mask */                                   \
    X(GATHER, "gather", HOISTED) /* pointer, offsets, mask; masked lanes are not to be used */     \
    X(FAULT, "fault", HOISTED_EFFECT)      /* condition, index, size, slot */                      \
    X(PREFETCH, "prefetch", PINNED_EFFECT) /* pointer, offset; code: 1 into the first cache */     \
    X(STORE, "store", PINNED_EFFECT) /* pointer, stride, count, value; code: 1 past the cache */   \
    X(VARIABLE, "variable", PINNED)  /* its first value */                                         \
    X(GET, "get", PINNED)            /* variable */                                                \
    X(SET, "set", PINNED_EFFECT)     /* variable, value */                                         \
    X(BARRIER, "barrier", PINNED_EFFECT)                                                           \
    X(STAGE, "stage", HOISTED)     /* as a call; it fills an array, of the constant's length */    \
    X(CALL, "call", PINNED_EFFECT) /* code: the routine */

enum loop_op {
#define LOOP_OP(NAME, text, placement) LOOP_##NAME,
    LOOP_OPS(LOOP_OP)
#undef LOOP_OP
};

extern const struct loop_op_info {
    const char *name;
    enum placement placement;
} ot_loop_ops[];

/* Routines that work on whole tiles. Each is a snippet in lib/emit/, which gives its operands. */
enum routine {
    ROUTINE_EXCHANGE,
    ROUTINE_LOAD_TILE,
    ROUTINE_SPLIT_ROWS,
    ROUTINE_JOIN_ROWS,
    ROUTINE_DRAIN,
    ROUTINE_RADIX_SORT,
    ROUTINE_BITONIC_SORT,
    ROUTINE_PACK_PANELS,
    ROUTINE_PACK_ROWS,
    ROUTINE_TRANSPOSE_PANEL,
    ROUTINE_MATMUL,
    ROUTINE_GPU_MATMUL,
};

extern const char *const ot_routine_names[];

/* The code of a `for`. The constant of a rolled one, unless 0, is the steps in one iteration. */
enum loop_kind {
    FOR_PLAIN,
    FOR_ROLLED,
    FOR_UNROLLED,
    FOR_VECTORS /* rolled, and yet to be split */
};

/* The code of a load of memory that the kernel also writes. It stays where it is added. */
enum { LOAD_PINNED = 1 };

enum space { SPACE_NONE, SPACE_GLOBAL, SPACE_SHARED, SPACE_PRIVATE };

enum { MAX_LOOP_OPERANDS = 12 };

/* It has no padding, because its bytes are hashed. */
struct operation {
    union number constant;
    uint32_t code;
    uint8_t op, type, lanes;
    uint8_t space;         /* unless none, the value points to elements of the type */
    bool is_index;         /* an integer that cannot overflow, and may be narrowed */
    bool has_no_value;     /* for a call */
    uint8_t rows, vectors; /* of a routine's register tile */
    uint32_t operand_count;
    loop_ref operands[MAX_LOOP_OPERANDS];
};

struct instruction {
    struct operation is;
    loop_ref block, next;
    loop_ref first, last; /* in a block */
    int depth;            /* of the block in which its value can be used */
    bool is_open;
    uint32_t uses;    /* counted by ot_remove_dead_instructions */
    double low, high; /* of an index */
};

enum parameter_kind { PARAMETER_BUFFER, PARAMETER_OFFSET, PARAMETER_SCALAR, PARAMETER_SIZE };

struct parameter {
    enum parameter_kind kind;
    optrace_dtype dtype;
    uint32_t source;    /* a storage, or a scalar */
    struct size value;  /* a size, or an offset from the storage's first view */
    optrace_dtype from; /* a scalar's own dtype */
    bool written;
    bool is_fixed; /* an offset into the graph's own storage, which a run need not bind */
};

struct loops {
    struct scalar_handler handler; /* adds scalar ops as they are, with no guards */
    ARRAY(struct instruction) instructions;
    ARRAY(struct parameter) parameters;
    struct index_map known;
    loop_ref block; /* the innermost open one */
    optrace_dtype index_type;
    bool failed; /* memory ran out */
};

/* They must be released even after a failure. */
bool ot_loops_init(struct loops *loops);
void ot_loops_release(struct loops *loops);

/* The pointer lasts until an instruction is added. */
static inline const struct operation *operation_at(const struct loops *loops, loop_ref ref)
{
    return &loops->instructions.items[ref].is;
}

static inline bool is_constant(const struct loops *loops, loop_ref ref, int64_t value)
{
    const struct operation *found = operation_at(loops, ref);
    return found->op == LOOP_CONSTANT && !dtype_is_float(found->type) &&
           found->constant.whole == value;
}

#define OPERANDS(...) \
    .operand_count = sizeof((loop_ref[]){__VA_ARGS__}) / sizeof(loop_ref), .operands = {__VA_ARGS__}
#define EMIT(loops, NAME, ...) \
    ot_loops_add(loops, &(struct operation){.op = LOOP_##NAME, __VA_ARGS__})
#define COMPUTE(loops, NAME, ...) \
    EMIT(loops, APPLY, .code = PRIMITIVE_##NAME, OPERANDS(__VA_ARGS__))

/* Fills in the type and lanes where the operands give them. A `for` or an `if` is left open. */
loop_ref ot_loops_add(struct loops *loops, struct operation *operation);
void ot_loops_close(struct loops *loops);
loop_ref ot_loops_constant(struct loops *loops, optrace_dtype type, int64_t value);
loop_ref ot_loops_index(struct loops *loops, int64_t value);
/* Gives an index as an ordinary i64. */
loop_ref ot_loops_widen(struct loops *loops, loop_ref index);
loop_ref ot_loops_open_for(struct loops *loops, enum loop_kind kind, loop_ref begin, loop_ref end,
                           int64_t step);
struct scalar ot_loops_scalar(const struct loops *loops, loop_ref ref);

/* In simplify.c. False if the operation stays; else `result` stands for it. */
bool ot_simplify(struct loops *loops, const struct operation *operation, loop_ref *result);
void ot_find_range(const struct loops *loops, struct instruction *instruction);

/* The rewrites, each in a file of its name. */
bool ot_split_borders(struct loops *loops);
bool ot_remove_dead_instructions(struct loops *loops);
void ot_narrow_indices(struct loops *loops);

/* Fails, naming the step, unless the loops are well formed. */
bool ot_loops_verify(const struct loops *loops, const char *step);
void ot_loops_print(const struct loops *loops, struct text *out);

#endif
