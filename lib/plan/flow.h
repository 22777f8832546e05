/* A plan's data flow: which of its writes depend on which of its reads, and on which of its ops
 * that may fail after they are queued. A run follows it only if a failure is possible: see
 * runtime/taint.h. */
#ifndef OT_PLAN_FLOW_H
#define OT_PLAN_FLOW_H

#include "core/memory.h"
#include "core/region.h"

/* Each step but a write gives a value, which later steps name by the step's index. NO_INDEX is the
 * value that depends on nothing. */
enum flow_kind {
    FLOW_READ,  /* subject: a view */
    FLOW_WRITE, /* subject: a view, which gets the first input */
    FLOW_JOIN,  /* depends on both inputs */
    FLOW_WATCH, /* subject: a watched op, whose operands are the first input */
};

struct flow_step {
    enum flow_kind kind;
    uint32_t subject;
    uint32_t inputs[2];
};

struct flow_view {
    uint32_t storage; /* temporaries are numbered apart; NO_INDEX for one that no step reads */
    bool is_temporary;
    int64_t element_bytes;
    struct region region;               /* its offset counts from the storage's first view */
    uint32_t first_writer, writers_end; /* the plan's steps that write its storage lie in between */
};

enum watched_kind {
    WATCHED_INDEXING,      /* a kernel that may meet a bad index */
    WATCHED_HOST_FUNCTION, /* it may fail, and is not called on the result of a failure */
    WATCHED_SINK,          /* a native call that only reads, and so takes its data elsewhere */
};

struct watched_op {
    enum watched_kind kind;
    uint32_t call, stream;
    uint32_t tick; /* how many its stream has made in the plan, this op's included */
};

struct flow {
    ARRAY(struct flow_step) steps;
    ARRAY(struct flow_view) views;
    ARRAY(struct watched_op) watched; /* in the order of their calls */
    uint32_t temporary_count;
    /* A scalar for each watched op follows the program's. It tells a kernel where in the fault
     * buffer to note that op's bad index. */
    uint32_t first_slot_scalar;
};

#endif
