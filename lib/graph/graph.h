/* A traced program: a flat array of nodes, in call order, that read and write views of storages. */
#ifndef OT_GRAPH_GRAPH_H
#define OT_GRAPH_GRAPH_H

#include "core/dtype.h"
#include "core/geometry.h"
#include "core/index_map.h"
#include "core/memory.h"
#include "core/op.h"

struct graph_storage {
    optrace_dtype dtype;
    bool external; /* it existed before the graph; its size is not known here */
    bool escapes;  /* something can reach it after the graph has run */
    bool anchored; /* its views' offsets are the real ones, and not shifted on each run */
    int64_t elements;
    int64_t origin; /* the offset that its first view has here */

    /* Set by the order pass. */
    uint32_t first_stream;
    bool many_streams;
    bool contested; /* some access does not come after the first one */
};

struct graph_view {
    uint32_t storage;
    struct geometry geometry;
};

/* An operand is a view's index, or a scalar's index with this bit. */
#define SCALAR_OPERAND (UINT32_C(1) << 31)

/* It has no padding, because its bytes are part of the key.
 *
 * op                  operands                 other
 * pointwise, copy     broadcast to the result
 * iota, reduction
 * gather              source, index
 * batched_product     a, b
 * write                                        the upload
 * record_, wait_event                          the event
 * wait_stream                                  the stream waited on */
struct node {
    uint16_t op;
    uint8_t dtype; /* what the operands are converted to */
    uint8_t axis;
    uint8_t operand_count;
    uint8_t race_policy;
    uint16_t dead;
    uint32_t stream;
    uint32_t result; /* a view; NO_INDEX for a record or a wait */
    uint32_t operands[MAX_OPERANDS];
    uint32_t other;
    uint32_t call;    /* its position as recorded, which finds its source place */
    uint32_t segment; /* see ot_graph_number_segments */
};

struct graph {
    ARRAY(struct graph_storage) storages;
    ARRAY(struct graph_view) views;
    ARRAY(struct node) nodes;
    ARRAY(optrace_dtype) scalars;
    ARRAY(bool) event_escapes;
    uint32_t stream_count;
    bool traced; /* from a trace scope, so it is worth specialising */
};

/* How the live nodes use one storage. */
struct storage_use {
    uint32_t writer;  /* the last node to write it */
    uint32_t segment; /* of all its accesses; NO_INDEX if they differ */
    uint32_t accesses;
    bool is_value; /* made here, and written once, whole and in row-major order */
};

static inline bool node_computes(const struct node *node)
{
    return !node->dead && node->result != NO_INDEX;
}

static inline bool node_is_elementwise(const struct node *node)
{
    return ot_ops[node->op].kind == KIND_POINTWISE || node->op == OP_COPY || node->op == OP_IOTA ||
           node->op == OP_GATHER;
}

static inline bool node_reduces(const struct node *node)
{
    return ot_ops[node->op].kind == KIND_REDUCTION;
}

/* Null for a scalar. */
static inline struct graph_view *operand_view(const struct graph *graph, const struct node *node,
                                              int position)
{
    uint32_t operand = node->operands[position];
    return operand & SCALAR_OPERAND ? NULL : &graph->views.items[operand];
}

static inline struct graph_view *result_view(const struct graph *graph, const struct node *node)
{
    return &graph->views.items[node->result];
}

static inline bool storage_is_temporary(const struct graph_storage *storage)
{
    return !storage->external && !storage->escapes;
}

/* These give NO_INDEX when memory has run out. */
uint32_t ot_graph_add_view(struct graph *graph, uint32_t storage, const struct geometry *geometry);
/* Gives a row-major view of all of a new temporary. */
uint32_t ot_graph_add_temporary(struct graph *graph, optrace_dtype dtype, int rank,
                                const int64_t *shape, uint32_t stream);

uint64_t ot_view_hash(const struct graph_view *view);
bool ot_views_equal(const struct graph_view *a, const struct graph_view *b);

/* A segment is a stream's run of nodes with no record or wait in it. Work may move within one. */
bool ot_graph_number_segments(struct graph *graph);
/* An entry for each storage. The caller frees it. */
struct storage_use *ot_graph_storage_uses(const struct graph *graph);

/* Fails, naming the pass, unless the graph is well formed. */
bool ot_graph_verify(const struct graph *graph, const char *pass);
void ot_graph_release(struct graph *graph);

#endif
