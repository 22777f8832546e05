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

/* cuBLAS does not promise the same bits from run to run where several streams are active. */
static bool describe(const struct compilation *compilation, const struct node *node,
                     struct sized_product *shape)
{
    const struct graph *graph = &compilation->graph;
    const struct target *target = target_of(compilation, node);
    if (!target->load_library_matmul || !node_is_product(node) || graph->is_deterministic ||
        (node->dtype != OPTRACE_F32 && node->dtype != OPTRACE_F64))
        return false;
    for (int i = 0; i < PRODUCT_MATRICES; i++) {
        const struct graph_view *view = view_of(graph, node, i);
        if (graph->storages.items[view->storage].dtype != node->dtype ||
            (i != PRODUCT_C &&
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
    if (!ARRAY_PUSH(plan->products,
                    (struct plan_product){.shape.dtype = (optrace_dtype)node->dtype}))
        return false;
    struct plan_product *product = &plan->products.items[step.subject];
    bool ok = SET(shape.batches, shape.batches) && SET(shape.rows, shape.rows) &&
              SET(shape.columns, shape.columns) && SET(shape.depth, shape.depth);
    for (int i = 0; ok && i < PRODUCT_MATRICES; i++) {
        const struct graph_view *view = view_of(graph, node, i);
        product->operands[i] = (struct product_operand){
            .buffer = compilation->buffer_of[view->storage], .storage = view->storage};
        product->shape.layouts[i].by_columns = shape.matrices[i].by_columns;
        ok = SET(operands[i].offset, geometry_from_origin(graph, view).offset) &&
             SET(shape.layouts[i].line_stride, shape.matrices[i].line_stride) &&
             SET(shape.layouts[i].batch_stride, shape.matrices[i].batch_stride);
    }
    return ok && ARRAY_PUSH(plan->steps, step);
}
