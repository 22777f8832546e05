/* Finds the matrix products that the device's own library takes. */
#include "passes/passes.h"

/* Below this many multiplications a library gains nothing, and our kernel can join a graph. */
enum { FEWEST_TERMS = 1 << 15 };

/* The batch axes must count as one. */
static bool describe_batches(const struct geometry *geometry, int64_t *stride)
{
    int64_t inner = 1;
    *stride = 0;
    for (int axis = geometry->rank - 3; axis >= 0; axis--) {
        if (geometry->shape[axis] == 1)
            continue;
        if (inner == 1)
            *stride = geometry->strides[axis];
        if (*stride < 0 || geometry->strides[axis] != inner * *stride)
            return false;
        inner *= geometry->shape[axis];
    }
    return true;
}

static bool describe_matrix(const struct geometry *geometry, struct matrix_layout *layout)
{
    const int64_t *shape = geometry->shape + geometry->rank - 2;
    const int64_t *strides = geometry->strides + geometry->rank - 2;
    layout->by_columns = strides[1] != 1;
    int along = layout->by_columns ? 0 : 1, across = 1 - along;
    if (strides[along] != 1 || strides[across] < shape[along] || strides[across] > INT32_MAX ||
        shape[across] > INT32_MAX)
        return false;
    layout->line_stride = (int32_t)strides[across];
    return describe_batches(geometry, &layout->batch_stride);
}

const struct graph_view *ot_product_view(const struct graph *graph, const struct node *node,
                                         int matrix)
{
    return matrix == PRODUCT_C ? result_view(graph, node) : operand_view(graph, node, matrix);
}

/* cuBLAS does not promise the same bits from run to run where several streams are active. */
bool ot_library_takes(const struct compilation *compilation, const struct node *node,
                      struct product_shape *shape)
{
    const struct graph *graph = &compilation->graph;
    const struct target *target = target_of(compilation, node);
    if (!target->load_library_matmul || node->op != OP_BATCHED_PRODUCT || graph->is_deterministic ||
        (node->dtype != OPTRACE_F32 && node->dtype != OPTRACE_F64))
        return false;
    for (int i = 0; i < PRODUCT_MATRICES; i++) {
        const struct graph_view *view = ot_product_view(graph, node, i);
        if (graph->storages.items[view->storage].dtype != node->dtype ||
            !describe_matrix(&view->geometry, &shape->layouts[i]))
            return false;
    }
    const struct geometry *a = &operand_view(graph, node, 0)->geometry;
    const struct geometry *c = &result_view(graph, node)->geometry;
    int64_t elements = geometry_elements(c);
    shape->dtype = (optrace_dtype)node->dtype;
    shape->rows = (int32_t)c->shape[c->rank - 2];
    shape->columns = (int32_t)c->shape[c->rank - 1];
    shape->depth = (int32_t)a->shape[a->rank - 1];
    int64_t batches = elements / shape->rows / shape->columns;
    shape->batches = (int32_t)batches;
    return batches <= INT32_MAX && !shape->layouts[PRODUCT_C].by_columns &&
           (double)elements * shape->depth >= FEWEST_TERMS && target->load_library_matmul();
}
