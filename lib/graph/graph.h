/* A traced program: a flat array of nodes, in call order, that read and write views of storages. */
#ifndef OT_GRAPH_GRAPH_H
#define OT_GRAPH_GRAPH_H

#include "core/callee.h"
#include "core/dtype.h"
#include "core/index_map.h"
#include "core/memory.h"
#include "core/op.h"
#include "core/target.h"
#include "size/geometry.h"
#include "size/table.h"

struct graph_storage {
    optrace_dtype dtype;
    bool external; /* it existed before the graph; its size is not known here */
    bool escapes;  /* something can reach it after the graph has run */
    bool anchored; /* its views' offsets are the real ones, and not shifted on each run */
    struct size elements;
    /* The offset that its first view has here. Once a temporary has a place in a buffer, it is that
     * of the buffer's start, so 0 or less. */
    struct size origin;

    /* Set by the order pass. */
    uint32_t first_stream;
    bool is_shared; /* some access does not come after the first one */
};

struct graph_view {
    uint32_t storage;
    struct sized_geometry geometry;
};

/* An operand is a view's index, or a scalar's index with this bit. */
#define SCALAR_OPERAND (UINT32_C(1) << 31)

/* The most operands and results that one node may have together. */
enum { MAX_NODE_ARGUMENTS = 512 };

/* A node reads its operands and writes its results; a view that it does both to is in both lists.
 * No view is empty. The fields before `call` have no padding, because their bytes are hashed.
 *
 * op                  operands                 other
 * pointwise, copy     broadcast to the result
 * iota, reduction
 * gather              source, index            its scalar; see plan/flow.h
 * pick                source, mask, indices    its scalar
 * pick_padded         source, fill, indices
 * reduce              one for each result; see combiner.h
 * batched_product     a, b
 * write                                        the upload
 * record_, wait_event                          the event
 * send_across         source                   the stream that receives
 * wait_stream                                  the stream waited on */
struct node {
    uint16_t op;
    uint8_t dtype; /* what the operands are converted to */
    uint8_t axis;
    uint8_t race_policy;
    bool is_opaque; /* only its accesses are known, so it runs as it is, and is never dropped */
    uint16_t dead;
    uint32_t stream;
    uint32_t other;

    uint32_t call;    /* its position as recorded, which finds its source place */
    uint32_t segment; /* see ot_graph_number_segments */
    uint16_t operand_count;
    uint16_t result_count; /* 0 for a record or a wait */
    uint32_t constant_bytes;
    const uint32_t *operands;
    const uint32_t *results; /* views */
    const void *constants;   /* whatever else its op must know */
    struct callee *callee;   /* or null; the key holds it */
};

struct graph {
    ARRAY(struct graph_storage) storages;
    ARRAY(struct graph_view) views;
    ARRAY(struct node) nodes;
    ARRAY(optrace_dtype) scalars;
    ARRAY(bool) event_escapes;
    ARRAY(void *) kept;                   /* the lists and constants of the nodes */
    ARRAY(const struct target *) targets; /* for each stream; empty on the default device */
    uint32_t stream_count;
    bool traced; /* from a trace scope, so it is worth specialising */
    bool is_deterministic;
    struct size_table *sizes; /* its own until a plan takes it; null if all sizes are constants */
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
    return !node->dead && (node->result_count || node->is_opaque);
}

/* Its first operand is read wherever the others say. */
static inline bool node_indexes(const struct node *node)
{
    return ot_ops[node->op].op_class == CLASS_GATHER;
}

/* Its kernel notes a bad index in the fault buffer, at the place that its scalar gives. */
static inline bool node_checks_indices(const struct node *node)
{
    return ot_ops[node->op].bad_index == BAD_INDEX_FAILS;
}

static inline bool node_is_elementwise(const struct node *node)
{
    return ot_ops[node->op].op_class == CLASS_POINTWISE || node_indexes(node);
}

static inline bool node_reduces(const struct node *node)
{
    return ot_ops[node->op].op_class == CLASS_REDUCTION;
}

static inline bool node_is_product(const struct node *node)
{
    return ot_ops[node->op].op_class == CLASS_PRODUCT;
}

/* Null for a scalar. */
static inline struct graph_view *operand_view(const struct graph *graph, const struct node *node,
                                              int position)
{
    uint32_t operand = node->operands[position];
    return operand & SCALAR_OPERAND ? NULL : &graph->views.items[operand];
}

static inline struct graph_view *nth_result_view(const struct graph *graph, const struct node *node,
                                                 int position)
{
    return &graph->views.items[node->results[position]];
}

static inline struct graph_view *result_view(const struct graph *graph, const struct node *node)
{
    return nth_result_view(graph, node, 0);
}

struct node_access {
    struct graph_view *view;
    bool writes;
    int next;
};

/* Steps through the views that a node reads, and then those that it writes:
 *     for (struct node_access access = {0}; node_next_access(graph, node, &access);) */
static inline bool node_next_access(const struct graph *graph, const struct node *node,
                                    struct node_access *access)
{
    while (access->next < node->operand_count + node->result_count) {
        int at = access->next++;
        access->writes = at >= node->operand_count;
        access->view = access->writes ? nth_result_view(graph, node, at - node->operand_count)
                                      : operand_view(graph, node, at);
        if (access->view)
            return true;
    }
    return false;
}

static inline bool storage_is_temporary(const struct graph_storage *storage)
{
    return !storage->external && !storage->escapes;
}

/* Its offset counts from the storage's first view, as a plan's do. */
static inline struct sized_geometry geometry_from_origin(const struct graph *graph,
                                                         const struct graph_view *view)
{
    struct sized_geometry geometry = view->geometry;
    geometry.offset = size_sub(geometry.offset, graph->storages.items[view->storage].origin);
    return geometry;
}

static inline struct size storage_bytes(const struct graph_storage *storage)
{
    return size_mul(storage->elements, size_of(dtype_bytes(storage->dtype)));
}

/* These give NO_INDEX when memory has run out. */
uint32_t ot_graph_add_view(struct graph *graph, uint32_t storage,
                           const struct sized_geometry *geometry);
/* Gives a row-major view of all of a new temporary. */
uint32_t ot_graph_add_temporary(struct graph *graph, optrace_dtype dtype, int rank,
                                const struct size *shape, uint32_t stream);

/* Gives a copy that lasts as long as the graph, or null. */
void *ot_graph_keep(struct graph *graph, const void *data, size_t bytes);
/* Gives a node lists of its own. `arguments` holds its operands, then its results. */
bool ot_graph_set_arguments(struct graph *graph, struct node *node, const void *arguments);

/* In elements, going by the hints. */
struct size ot_largest_argument(const struct graph *graph, const struct node *node);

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
