/* Finds the matrix products that the device's own library takes. */
#include "passes/products.h"

#include "plan/instance.h"
#include "schedule/product.h"

/* Below this many multiplications a library gains nothing, and our kernel can join a graph. */
enum { FEWEST_TERMS = 1 << 15 };

struct sized_matrix {
    bool by_columns;
    struct size line_stride, batch_stride;
};

struct sized_product {
    struct size batches, rows, columns, depth;
    struct sized_matrix matrices[PRODUCT_MATRICES];
};

static bool fits_int(struct size size)
{
    return size_at_most(size, size_of(INT32_MAX));
}

/* A stride that has varied is a symbol. The plan then holds only while the answer does. */
static bool is_unit(struct size stride)
{
    return size_at_most(stride, size_of(1)) && size_at_most(size_of(1), stride);
}

/* The batch axes must count as one. */
static bool describe_batches(const struct sized_geometry *geometry, struct size *stride)
{
    struct size inner = size_of(1);
    *stride = size_of(0);
    for (int axis = geometry->rank - 3; axis >= 0; axis--) {
        if (size_is(geometry->shape[axis], 1))
            continue;
        if (size_is(inner, 1))
            *stride = geometry->strides[axis];
        if (!size_equal(geometry->strides[axis], size_mul(inner, *stride)))
            return false;
        inner = size_mul(inner, geometry->shape[axis]);
    }
    return true;
}

static bool describe_matrix(const struct sized_geometry *geometry, struct sized_matrix *matrix)
{
    const struct size *shape = geometry->shape + geometry->rank - 2;
    const struct size *strides = geometry->strides + geometry->rank - 2;
    matrix->by_columns = !is_unit(strides[1]);
    int along = matrix->by_columns ? 0 : 1, across = 1 - along;
    matrix->line_stride = strides[across];
    return is_unit(strides[along]) && size_at_most(shape[along], strides[across]) &&
           fits_int(strides[across]) && fits_int(shape[across]) &&
           describe_batches(geometry, &matrix->batch_stride);
}

static const struct graph_view *view_of(const struct graph *graph, const struct node *node,
                                        int matrix)
{
    return matrix == PRODUCT_C ? result_view(graph, node) : operand_view(graph, node, matrix);
}

static optrace_dtype dtype_of(const struct graph *graph, const struct node *node, int matrix)
{
    return graph->storages.items[view_of(graph, node, matrix)->storage].dtype;
}

/* Few rows are bound by memory, and an operand that expands would have to be stored first.
 * cuBLAS does not promise the same bits from run to run where several streams are active. */
static bool describe(const struct compilation *compilation, const struct node *node,
                     struct sized_product *shape)
{
    const struct graph *graph = &compilation->graph;
    const struct target *target = target_of(compilation, node);
    if (!target->load_library_matmul || !node_is_product(node) || graph->is_deterministic ||
        !(target->library_dtypes >> dtype_of(graph, node, PRODUCT_A) & 1))
        return false;
    for (int i = 0; i < PRODUCT_MATRICES; i++) {
        const struct graph_view *view = view_of(graph, node, i);
        if ((i != PRODUCT_C &&
             (ot_side_of_operand(graph, node, i) <= FEW_ROWS || ot_expands(compilation, view))) ||
            !describe_matrix(&view->geometry, &shape->matrices[i]))
            return false;
    }
    struct sized_geometry a = operand_view(graph, node, 0)->geometry,
                          c = result_view(graph, node)->geometry;
    shape->depth = a.shape[a.rank - 1];
    double terms = (double)size_hint(sized_elements(&c)) * (double)size_hint(shape->depth);
    shape->columns = c.shape[--c.rank];
    shape->rows = c.shape[--c.rank];
    shape->batches = sized_elements(&c);
    return fits_int(shape->batches) && !shape->matrices[PRODUCT_C].by_columns &&
           terms >= FEWEST_TERMS && target->load_library_matmul();
}

bool ot_library_takes(const struct compilation *compilation, const struct node *node)
{
    return describe(compilation, node, &(struct sized_product){0});
}

/* The dense 16-bit tensor that an operand is a view of once it is cast, or null. */
static const struct graph_view *narrow_source(const struct compilation *compilation,
                                              const struct node *node, int position,
                                              const uint32_t *last_writes)
{
    const struct graph *graph = &compilation->graph;
    const struct node *cast =
        ot_elementwise_writer(compilation, operand_view(graph, node, position));
    const struct graph_view *source =
        cast && cast->op == OP_COPY ? operand_view(graph, cast, 0) : NULL;
    if (!source)
        return NULL;
    optrace_dtype dtype = graph->storages.items[source->storage].dtype;
    bool suits = dtype_is_encoded(dtype) && dtype_computed(dtype) == node->dtype &&
                 ot_sized_is_row_major(&source->geometry) &&
                 size_equal(sized_elements(&source->geometry),
                            sized_elements(&result_view(graph, cast)->geometry)) &&
                 last_writes[source->storage] < (uint32_t)(cast - graph->nodes.items) + 1;
    return suits ? source : NULL;
}

static bool skip_casts(struct compilation *compilation, struct node *node,
                       const uint32_t *last_writes)
{
    struct graph *graph = &compilation->graph;
    struct graph_view narrow[2];
    for (int i = 0; i < 2; i++) {
        const struct graph_view *source = narrow_source(compilation, node, i, last_writes);
        if (!source)
            return true;
        narrow[i] = (struct graph_view){source->storage, operand_view(graph, node, i)->geometry};
        narrow[i].geometry.offset = size_add(narrow[i].geometry.offset, source->geometry.offset);
    }
    if (graph->storages.items[narrow[0].storage].dtype !=
        graph->storages.items[narrow[1].storage].dtype)
        return true;
    uint32_t arguments[] = {ot_graph_add_view(graph, narrow[0].storage, &narrow[0].geometry),
                            ot_graph_add_view(graph, narrow[1].storage, &narrow[1].geometry),
                            node->results[0]};
    return arguments[0] != NO_INDEX && arguments[1] != NO_INDEX &&
           ot_graph_set_arguments(graph, node, arguments);
}

static bool may_go_to_library(const struct compilation *compilation, const struct node *node)
{
    return !node->dead && node_is_product(node) && target_of(compilation, node)->library_dtypes;
}

/* A product of two tensors that were cast from 16 bits reads them as they are stored. */
bool ot_skip_operand_casts(struct compilation *compilation)
{
    struct graph *graph = &compilation->graph;
    uint32_t first = 0;
    while (first < graph->nodes.count &&
           !may_go_to_library(compilation, &graph->nodes.items[first]))
        first++;
    if (first == graph->nodes.count)
        return true;
    uint32_t *last_writes =
        ot_alloc_zeroed(graph->storages.count, sizeof *last_writes); /* plus 1 */
    compilation->uses = ot_graph_storage_uses(graph);
    bool ok = last_writes && compilation->uses;
    for (uint32_t i = 0; ok && i < graph->nodes.count; i++) {
        struct node *node = &graph->nodes.items[i];
        ok = !may_go_to_library(compilation, node) || skip_casts(compilation, node, last_writes);
        for (int position = 0; !node->dead && position < node->result_count; position++)
            last_writes[nth_result_view(graph, node, position)->storage] = i + 1;
    }
    ot_free(last_writes);
    ot_free(compilation->uses);
    compilation->uses = NULL;
    return ok;
}

#define SET(field, size) PLAN_SET(plan, PART_PRODUCTS, 0, product->field, size)

bool ot_emit_library_product(struct compilation *compilation, const struct node *node)
{
    const struct graph *graph = &compilation->graph;
    struct plan *plan = compilation->plan;
    struct sized_product shape = {0};
    describe(compilation, node, &shape);
    struct plan_step step = {.kind = STEP_PRODUCT,
                             .stream = node->stream,
                             .subject = plan->products.count,
                             .call = node->call};
    if (!ARRAY_PUSH(plan->products, (struct plan_product){0}))
        return false;
    struct plan_product *product = &plan->products.items[step.subject];
    bool ok = SET(shape.batches, shape.batches) && SET(shape.rows, shape.rows) &&
              SET(shape.columns, shape.columns) && SET(shape.depth, shape.depth);
    for (int i = 0; ok && i < PRODUCT_MATRICES; i++) {
        const struct graph_view *view = view_of(graph, node, i);
        product->operands[i] = (struct product_operand){
            .buffer = compilation->buffer_of[view->storage], .storage = view->storage};
        product->shape.dtypes[i] = dtype_of(graph, node, i);
        product->shape.layouts[i].by_columns = shape.matrices[i].by_columns;
        ok = SET(operands[i].offset, geometry_from_origin(graph, view).offset) &&
             SET(shape.layouts[i].line_stride, shape.matrices[i].line_stride) &&
             SET(shape.layouts[i].batch_stride, shape.matrices[i].batch_stride);
    }
    return ok && ARRAY_PUSH(plan->steps, step);
}
