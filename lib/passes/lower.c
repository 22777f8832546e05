#include "passes/lower.h"

#include "core/arithmetic.h"
#include "graph/combiner.h"
#include "passes/algorithms.h"
#include "passes/products.h"

#include <string.h>

/* Bounds the device compiler's time on one kernel. A single node may pass it. */
enum { MAX_VALUES = 640 };
/* Each pass over a row may repeat all the work of those before it. */
enum { MAX_CHAINED_REDUCTIONS = 6 };

struct attempt {
    struct lowering *lowering;
    const struct graph *graph;
    struct group *group;
    struct body *body;
    bool ok;
    struct displacement displacement; /* of the element that is being evaluated */
};

const struct node *ot_inlined_producer(const struct lowering *lowering,
                                       const struct graph_view *view)
{
    const struct storage_use *use = view ? &lowering->compilation->uses[view->storage] : NULL;
    if (!use || !use->is_value || !lowering->compilation->inlined[use->writer])
        return NULL;
    return &lowering->compilation->graph.nodes.items[use->writer];
}

struct size ot_node_elements(const struct graph *graph, const struct node *node)
{
    if (ot_algorithm_of(node))
        return ot_largest_argument(graph, node);
    const struct graph_view *view =
        node_reduces(node) ? operand_view(graph, node, 0) : result_view(graph, node);
    struct size elements = sized_elements(&view->geometry);
    return node_is_product(node) ? size_mul(elements, depth_of_product(graph, node)) : elements;
}

static struct scalar give_up(struct attempt *attempt)
{
    attempt->ok = false;
    return (struct scalar){.type = OPTRACE_F32};
}

/* `where` maps the body's positions to positions in the geometry's shape. */
static bool locate(struct layout *layout, const struct layout *where,
                   const struct sized_geometry *geometry)
{
    struct layout own = ot_layout_of(geometry);
    bool is_identity = where->rank == 1 && size_is(where->strides[0], 1) &&
                       size_equal(where->sizes[0], sized_elements(geometry));
    if (is_identity)
        *layout = own;
    return is_identity || ot_layout_compose(layout, where, &own);
}

static uint32_t add_access(struct attempt *attempt, const struct body_access *access)
{
    attempt->ok = attempt->ok && access->layout.rank + access->indexed.count <= LAYOUT_MAX_RANK &&
                  ot_cuts_add(&attempt->group->cuts, &access->layout);
    uint32_t index = attempt->ok ? ot_body_access(attempt->body, access) : NO_INDEX;
    attempt->ok = attempt->ok && !attempt->body->failed;
    return index;
}

/* A load of just what the body stores is that value. Any other overlap needs another kernel. */
static struct scalar load(struct attempt *attempt, const struct body_access *access,
                          struct value value)
{
    struct body *body = attempt->body;
    value.kind = VALUE_LOAD;
    value.subject = add_access(attempt, access);
    if (!attempt->ok)
        return give_up(attempt);
    optrace_dtype dtype = attempt->graph->storages.items[access->storage].dtype;
    for (uint32_t i = 0; i < body->stores.count; i++) {
        struct body_store store = body->stores.items[i];
        if (store.access == value.subject)
            return body->handler.cast(&body->handler, ot_body_scalar(body, store.value), dtype);
        if (ot_accesses_overlap(&body->accesses.items[store.access], access))
            return give_up(attempt);
    }
    body->accesses.items[value.subject].is_loaded = true;
    if (value.code != OP_PICK_PADDED)
        value.type = dtype_computed(dtype);
    return ot_body_add(body, &value);
}

static struct scalar position(struct attempt *attempt, const struct layout *layout)
{
    struct body_access access = {.storage = NO_INDEX, .layout = *layout};
    struct value value = {
        .kind = VALUE_INDEX, .type = OPTRACE_I64, .subject = add_access(attempt, &access)};
    return attempt->ok ? ot_body_add(attempt->body, &value) : give_up(attempt);
}

/* The same offset at every position. */
static struct layout fixed_layout(const struct attempt *attempt, struct size offset)
{
    return ot_layout_of(
        &(struct sized_geometry){.rank = 1, .offset = offset, .shape = {attempt->body->elements}});
}

static struct scalar size_value_of(struct attempt *attempt, struct size size)
{
    struct layout layout = fixed_layout(attempt, size);
    return position(attempt, &layout);
}

/* Maps the body's positions to those along one axis of the space. */
static bool locate_along(struct layout *layout, const struct layout *where,
                         const struct sized_geometry *space, int axis)
{
    struct sized_geometry along = *space;
    for (int other = 0; other < space->rank; other++)
        along.strides[other] = size_of(other == axis);
    return locate(layout, where, &along);
}

/* The axis of a node's result that the k-th displaced one is, or -1. */
static int displaced_axis(const struct displacement *displacement, int k,
                          const struct sized_geometry *space)
{
    return axis_like(space, displacement->axes.sizes[k], displacement->axes.strides[k]);
}

/* Whether each displaced axis is a whole axis of the space, along which nothing else moves. */
static bool suits_displacement(const struct displacement *displacement,
                               const struct sized_geometry *space, const struct layout *where)
{
    unsigned taken = 0;
    for (int k = 0; k < displacement->axes.count; k++) {
        int axis = displaced_axis(displacement, k, space);
        struct layout along;
        if (axis < 0 || taken >> axis & 1 || !locate_along(&along, where, space, axis) ||
            !size_is(along.offset, 0) || along.rank > 1 ||
            (along.rank && !size_is(along.strides[0], 0)))
            return false;
        taken |= 1U << axis;
    }
    return true;
}

static void displace(struct displacement *displacement, struct size size, struct size stride,
                     uint32_t index, bool is_unchecked)
{
    if (size_is(size, 1) || size_is(stride, 0))
        return;
    int64_t k = displacement->axes.count++;
    displacement->axes.sizes[k] = size;
    displacement->axes.strides[k] = stride;
    displacement->indices[k] = index;
    displacement->unchecked |= (uint64_t)is_unchecked << k;
}

/* Turns a displacement in a node's result into one in an operand of the same shape. */
static struct displacement displacement_in(const struct displacement *from,
                                           const struct sized_geometry *space,
                                           const struct sized_geometry *operand)
{
    struct displacement to = {0};
    for (int k = 0; k < from->axes.count; k++)
        displace(&to, from->axes.sizes[k], operand->strides[displaced_axis(from, k, space)],
                 from->indices[k], from->unchecked >> k & 1);
    return to;
}

static struct scalar evaluate(struct attempt *attempt, const struct node *node,
                              const struct layout *where);

static struct scalar evaluate_once(struct attempt *attempt, const struct node *node,
                                   const struct layout *where)
{
    struct lowering *lowering = attempt->lowering;
    if (lowering->compilation->uses[result_view(attempt->graph, node)->storage].accesses <= 2)
        return evaluate(attempt, node, where);
    for (uint32_t i = lowering->shared.count; i-- > 0;) {
        const struct shared_value *known = &lowering->shared.items[i];
        if (known->node == node && ot_layouts_equal(&known->where, where) &&
            memcmp(&known->displacement, &attempt->displacement, sizeof known->displacement) == 0)
            return known->value;
    }
    struct scalar value = evaluate(attempt, node, where);
    return ARRAY_PUSH(lowering->shared,
                      (struct shared_value){node, *where, attempt->displacement, value})
               ? value
               : give_up(attempt);
}

/* The layout maps the body's positions to offsets in the view's storage. */
static struct scalar read_at(struct attempt *attempt, const struct graph_view *view,
                             const struct layout *layout)
{
    const struct node *producer = ot_inlined_producer(attempt->lowering, view);
    const struct displacement *displacement = &attempt->displacement;
    if (!producer) {
        struct value value = {.code = displacement->axes.count ? OP_REMAP : 0,
                              .operand_count = (int)displacement->axes.count,
                              .constant.whole = (int64_t)displacement->unchecked};
        memcpy(value.operands, displacement->indices, sizeof displacement->indices);
        struct body_access access = {view->storage, .layout = *layout, displacement->axes};
        return load(attempt, &access, value);
    }
    if (!suits_displacement(displacement, &result_view(attempt->graph, producer)->geometry, layout))
        return give_up(attempt);
    /* It is rounded as if it had been stored, so that fusion changes no bit. */
    struct scalar value = evaluate_once(attempt, producer, layout);
    return attempt->body->handler.cast(&attempt->body->handler, value,
                                       attempt->graph->storages.items[view->storage].dtype);
}

static struct scalar read_displaced(struct attempt *attempt, const struct graph_view *view,
                                    const struct sized_geometry *geometry,
                                    const struct layout *where, struct displacement displacement)
{
    struct layout layout;
    if (!attempt->ok || attempt->body->failed || !locate(&layout, where, geometry))
        return give_up(attempt);
    struct displacement outer = attempt->displacement;
    attempt->displacement = displacement;
    struct scalar value = read_at(attempt, view, &layout);
    attempt->displacement = outer;
    return value;
}

static struct scalar read_view(struct attempt *attempt, const struct graph_view *view,
                               const struct sized_geometry *space, const struct layout *where)
{
    struct sized_geometry geometry = ot_sized_expand(&view->geometry, space);
    return read_displaced(attempt, view, &geometry, where,
                          displacement_in(&attempt->displacement, space, &geometry));
}

static optrace_dtype operand_dtype(const struct graph *graph, const struct node *node, int at)
{
    if ((ot_ops[node->op].rule == RULE_SELECT && at == 0) || (node->op == OP_PICK && at == 1))
        return OPTRACE_BOOL;
    if (node->op == OP_REDUCE)
        return graph->storages.items[operand_view(graph, node, at)->storage].dtype;
    return node_indexes(node) && at > 1 ? OPTRACE_I64 : (optrace_dtype)node->dtype;
}

/* Gives an operand in the dtype that its node works in. As in PyTorch, a number beside an f16
 * tensor keeps the precision of f32. */
static struct scalar operand(struct attempt *attempt, const struct node *node, int at,
                             const struct sized_geometry *space, const struct layout *where)
{
    enum op_rule rule = ot_ops[node->op].rule;
    optrace_dtype wanted = operand_dtype(attempt->graph, node, at);
    const struct graph_view *view = operand_view(attempt->graph, node, at);
    bool is_weak = !view || (view->geometry.rank == 0 && space->rank > 0);
    if (is_weak && node->op != OP_COPY && rule != RULE_COMPARE)
        wanted = dtype_computed(wanted);
    if (!view) {
        struct value value = {.kind = VALUE_SCALAR,
                              .type = dtype_computed(wanted),
                              .code = wanted,
                              .subject = node->operands[at] & ~SCALAR_OPERAND};
        return ot_body_add(attempt->body, &value);
    }
    struct scalar value = read_view(attempt, view, space, where);
    if (attempt->graph->storages.items[view->storage].dtype == wanted)
        return value;
    return attempt->body->handler.cast(&attempt->body->handler, value, wanted);
}

static struct scalar gather(struct attempt *attempt, const struct node *node,
                            const struct sized_geometry *space, const struct layout *where)
{
    struct scalar_handler *handler = &attempt->body->handler;
    struct scalar index = read_view(attempt, operand_view(attempt->graph, node, 1), space, where);
    index = handler->cast(handler, index, OPTRACE_I64);
    const struct graph_view *source = operand_view(attempt->graph, node, 0);
    struct sized_geometry geometry = source->geometry;
    struct body_access access = {
        .storage = source->storage,
        .indexed = {1, {geometry.shape[node->axis]}, {geometry.strides[node->axis]}}};
    for (int axis = 0; axis < space->rank; axis++)
        geometry.shape[axis] = space->shape[axis];
    geometry.strides[node->axis] = size_of(0);
    if (!attempt->ok || !locate(&access.layout, where, &geometry))
        return give_up(attempt);
    attempt->group->indexing_call = node->call;
    return load(attempt, &access,
                (struct value){.code = OP_GATHER,
                               .operand_count = 1,
                               .operands = {index.ref},
                               .constant.whole = node->other});
}

static struct scalar pick(struct attempt *attempt, const struct node *node,
                          const struct sized_geometry *space, const struct layout *where)
{
    struct value value = {
        .type = dtype_computed(node->dtype), .code = node->op, .constant.whole = node->other};
    for (int at = 1; at < node->operand_count; at++)
        value.operands[value.operand_count++] = operand(attempt, node, at, space, where).ref;
    const struct graph_view *source = operand_view(attempt->graph, node, 0);
    const struct sized_geometry *picked = &source->geometry;
    struct body_access access = {source->storage, .layout = fixed_layout(attempt, picked->offset)};
    for (int axis = 0; axis < picked->rank; axis++) {
        access.indexed.sizes[axis] = picked->shape[axis];
        access.indexed.strides[access.indexed.count++] = picked->strides[axis];
    }
    if (node->op == OP_PICK)
        attempt->group->indexing_call = node->call;
    return load(attempt, &access, value);
}

/* A position along the node's axis may itself be computed, by a remap that reads this one. */
static struct scalar remap(struct attempt *attempt, const struct node *node,
                           const struct sized_geometry *space, const struct layout *where)
{
    struct scalar_handler *handler = &attempt->body->handler;
    const struct displacement *outer = &attempt->displacement;
    const struct graph_view *source = operand_view(attempt->graph, node, 0);
    struct sized_geometry geometry = source->geometry;
    struct size length = geometry.shape[node->axis], stride = geometry.strides[node->axis];
    geometry.shape[node->axis] = space->shape[node->axis];
    geometry.strides[node->axis] = size_of(0);
    int k = (int)outer->axes.count - 1;
    while (k >= 0 && displaced_axis(outer, k, space) != node->axis)
        k--;
    struct layout along;
    if (!locate_along(&along, where, space, node->axis))
        return give_up(attempt);
    struct scalar place =
        k >= 0 ? ot_body_scalar(attempt->body, outer->indices[k]) : position(attempt, &along);
    struct scalar shift = operand(attempt, node, 2, space, where);
    struct scalar size = size_value_of(attempt, length);
    if (!attempt->ok)
        return give_up(attempt);
    enum op formula = remap_formula(node);
    struct scalar index = APPLY(handler, SUB, place, shift);
    if (formula != OP_COPY)
        index = ot_formulas[formula](handler, OPTRACE_I64, (struct scalar[]){index, size});
    struct displacement inner = displacement_in(outer, space, &geometry);
    displace(&inner, length, stride, index.ref,
             formula == OP_COPY || (k >= 0 && outer->unchecked >> k & 1));
    struct scalar element = read_displaced(attempt, source, &geometry, where, inner);
    if (formula != OP_COPY || !attempt->ok)
        return element;
    struct scalar from_start =
        APPLY(handler, LE, ot_scalar_literal(handler, OPTRACE_I64, 0), index);
    struct scalar to_end = APPLY(handler, LT, index, size);
    struct scalar is_inside = APPLY(handler, AND, from_start, to_end);
    return APPLY(handler, SELECT, is_inside, element, operand(attempt, node, 1, space, where));
}

static struct scalar displaced_position(struct attempt *attempt, const struct layout *where)
{
    struct scalar_handler *handler = &attempt->body->handler;
    const struct displacement *displacement = &attempt->displacement;
    struct scalar sum = position(attempt, where);
    for (int k = 0; attempt->ok && k < displacement->axes.count; k++) {
        struct scalar step = ot_body_scalar(attempt->body, displacement->indices[k]);
        if (!size_is(displacement->axes.strides[k], 1))
            step = APPLY(handler, MUL, step, size_value_of(attempt, displacement->axes.strides[k]));
        sum = APPLY(handler, ADD, sum, step);
    }
    return sum;
}

static struct scalar compute(struct attempt *attempt, const struct node *node,
                             const struct layout *where)
{
    const struct sized_geometry *space = &result_view(attempt->graph, node)->geometry;
    if (node->op == OP_IOTA)
        return displaced_position(attempt, where);
    if (node->op == OP_REMAP)
        return remap(attempt, node, space, where);
    /* Outside a padded axis, its indices could be bad ones that the program never made. */
    if (node_indexes(node) && attempt->displacement.axes.count)
        return give_up(attempt);
    if (node->op == OP_GATHER)
        return gather(attempt, node, space, where);
    if (node_indexes(node))
        return pick(attempt, node, space, where);
    struct scalar operands[MAX_OPERANDS] = {0};
    for (int at = 0; at < node->operand_count; at++)
        operands[at] = operand(attempt, node, at, space, where);
    if (!attempt->ok || node->op == OP_COPY)
        return operands[0];
    return ot_formulas[node->op](&attempt->body->handler, dtype_computed(node->dtype), operands);
}

static struct scalar evaluate(struct attempt *attempt, const struct node *node,
                              const struct layout *where)
{
    struct scalar value = compute(attempt, node, where);
    ot_summarise_op(&attempt->group->ops, node->op);
    return value;
}

/* Gives a value for each of the node's results. */
static bool reduce(struct attempt *attempt, const struct node *node, struct scalar *results)
{
    struct body *body = attempt->body;
    const struct sized_geometry *space = &operand_view(attempt->graph, node, 0)->geometry;
    struct size length = space->shape[node->axis], inner = size_of(1);
    for (int axis = node->axis + 1; axis < space->rank; axis++)
        inner = size_mul(inner, space->shape[axis]);
    if (!size_equal(sized_elements(space), body->elements) ||
        (!size_is(body->length, 1) &&
         !(size_equal(body->length, length) && size_equal(body->inner, inner))))
        return false;
    body->length = length;
    body->inner = inner;
    struct layout everywhere = ot_layout_identity(body->elements);
    struct layout along = ot_layout_along(body->elements, length, inner);
    if (!ot_cuts_add(&attempt->group->cuts, &along))
        return false;
    struct value value = {.kind = VALUE_REDUCE, .code = node->op};
    for (int at = 0; at < node->operand_count; at++) {
        results[at] = operand(attempt, node, at, space, &everywhere);
        if (!attempt->ok || body->failed ||
            body->values.items[results[at].ref].level >= MAX_CHAINED_REDUCTIONS)
            return false;
        value.operands[value.operand_count++] = results[at].ref;
    }
    ot_summarise_op(&attempt->group->ops, node->op);
    /* The rest of a split reduction can be a single element. */
    bool finds_position = ot_ops[node->op].rule == RULE_POSITION;
    if (size_is(length, 1) && finds_position)
        results[0] = ot_scalar_literal(&body->handler, OPTRACE_I64, 0);
    if (size_is(length, 1))
        return true;
    value.type = results[0].type;
    if (node->op == OP_REDUCE)
        value.subject = (uint32_t)(node - attempt->graph->nodes.items);
    if (finds_position) {
        value.type = OPTRACE_I64;
        value.operands[value.operand_count++] = position(attempt, &along).ref;
    }
    results[0] = ot_body_add(body, &value);
    for (uint32_t part = 1; part < node->result_count; part++)
        results[part] = ot_body_add(body, &(struct value){.kind = VALUE_PART,
                                                          .type = results[part].type,
                                                          .code = part,
                                                          .operand_count = 1,
                                                          .operands = {results[0].ref}});
    return attempt->ok;
}

/* A product is a sum over its last axis: batches x rows x columns x depth. */
static bool multiply(struct attempt *attempt, const struct node *node, struct scalar *result)
{
    struct body *body = attempt->body;
    const struct sized_geometry *shape = &result_view(attempt->graph, node)->geometry;
    int rank = shape->rank;
    /* It is named before what makes its operands. */
    ot_summarise_op(&attempt->group->ops, node->op);
    struct size counts[OPTRACE_MAX_RANK + 1], strides[OPTRACE_MAX_RANK + 1];
    counts[rank] = body->length = depth_of_product(attempt->graph, node);
    struct layout along = ot_layout_along(body->elements, body->length, body->inner);
    attempt->ok = ot_cuts_add(&attempt->group->cuts, &along);
    struct scalar factors[2];
    for (int at = 0; at < 2; at++) {
        const struct graph_view *view = operand_view(attempt->graph, node, at);
        for (int axis = 0; axis < rank; axis++) {
            counts[axis] = shape->shape[axis];
            strides[axis] = view->geometry.strides[axis];
        }
        strides[rank] = strides[rank - 1 - at];
        strides[rank - 1 - at] = size_of(0);
        struct layout layout = ot_layout_of_lattice(
            (struct lattice){view->geometry.offset, rank + 1, counts, strides});
        factors[at] = read_at(attempt, view, &layout);
    }
    if (!attempt->ok || body->failed)
        return false;
    *result = body->handler.apply(&body->handler, PRIMITIVE_MUL, factors);
    if (!size_is(body->length, 1))
        *result = ot_body_add(body, &(struct value){.kind = VALUE_REDUCE,
                                                    .type = result->type,
                                                    .code = OP_SUM,
                                                    .operand_count = 1,
                                                    .operands = {result->ref}});
    attempt->group->has_product = true;
    return true;
}

/* Maps positions in the order of the view's memory to those of its shape. */
static struct sized_geometry in_order_of_memory(const struct sized_geometry *view)
{
    struct sized_geometry dense = ot_sized_row_major(view->rank, view->shape), sorted = dense;
    for (int axis = 0; axis < view->rank; axis++) {
        int64_t stride = size_hint(view->strides[axis]);
        int place = 0;
        for (int other = 0; other < view->rank; other++)
            place += size_hint(view->strides[other]) > stride - (other < axis);
        sorted.shape[place] = dense.shape[axis];
        sorted.strides[place] = dense.strides[axis];
    }
    return sorted;
}

static bool fits(const struct attempt *attempt, uint32_t values_before)
{
    const struct body *body = attempt->body;
    const struct compilation *compilation = attempt->lowering->compilation;
    const struct target *target = target_of(compilation, group_node(compilation, attempt->group));
    return (values_before == 0 || body->values.count <= MAX_VALUES) &&
           ot_body_parameter_bytes(body) <= target->parameter_bytes;
}

static bool store(struct attempt *attempt, const struct body_access *access, struct scalar value,
                  uint32_t values_before)
{
    struct body *body = attempt->body;
    struct body_store added = {add_access(attempt, access), value.ref};
    if (!attempt->ok || body->failed || !fits(attempt, values_before))
        return false;
    for (uint32_t i = 0; i < body->accesses.count; i++)
        if (i != added.access && ot_accesses_overlap(&body->accesses.items[i], access))
            return false;
    for (uint32_t i = 0; i < body->stores.count; i++) {
        if (body->stores.items[i].access == added.access) {
            body->stores.items[i] = added;
            return true;
        }
    }
    body->failed = !ARRAY_PUSH(body->stores, added);
    return !body->failed;
}

static bool lower(struct attempt *attempt, const struct node *node)
{
    struct body *body = attempt->body;
    struct size elements = sized_elements(&result_view(attempt->graph, node)->geometry);
    uint32_t values_before = body->values.count;
    struct scalar values[MAX_REDUCED_TOGETHER] = {0};
    /* Only what is done once for each sum can follow a product. */
    if (attempt->group->has_product &&
        (node_reduces(node) || !size_equal(size_mul(elements, body->length), body->elements)))
        return false;
    if ((node_is_product(node) && !multiply(attempt, node, values)) ||
        (node_reduces(node) && !reduce(attempt, node, values)) ||
        !(size_equal(elements, body->elements) ||
          size_equal(size_mul(elements, body->length), body->elements)))
        return false;
    /* A node with one element for each row runs once for each row. */
    struct layout where = size_equal(elements, body->elements)
                              ? ot_layout_identity(elements)
                              : ot_layout_across(body->elements, body->length, body->inner);
    if (attempt->lowering->order) {
        struct layout plain = where;
        struct sized_geometry order = in_order_of_memory(attempt->lowering->order);
        if (!locate(&where, &plain, &order))
            return false;
    }
    if (node_is_elementwise(node))
        values[0] = evaluate(attempt, node, &where);
    for (int i = 0; i < node->result_count; i++) {
        const struct graph_view *result = nth_result_view(attempt->graph, node, i);
        struct body_access access = {.storage = result->storage};
        if (!attempt->ok || !locate(&access.layout, &where, &result->geometry) ||
            !store(attempt, &access, values[i], values_before))
            return false;
    }
    return true;
}

bool ot_lower_into(struct lowering *lowering, struct group *group, const struct node *node)
{
    struct group before = *group;
    struct body *body = &group->body;
    struct attempt attempt = {lowering, &lowering->compilation->graph, group, body, .ok = true};
    lowering->shared.count = 0;
    if (lower(&attempt, node))
        return true;
    ot_body_go_back(body, &before.body);
    before.body = *body;
    *group = before;
    return false;
}

/* The algorithm may take the view's axes apart, so the layouts must allow a cut between each two.
 */
static bool lower_argument(struct lowering *lowering, struct group *group, const struct node *node,
                           int at)
{
    const struct graph *graph = &lowering->compilation->graph;
    bool is_result = at >= node->operand_count;
    const struct graph_view *view = is_result
                                        ? nth_result_view(graph, node, at - node->operand_count)
                                        : operand_view(graph, node, at);
    struct sized_geometry space = view ? view->geometry : (struct sized_geometry){0};
    struct argument_body *argument = &group->arguments[at];
    struct attempt attempt = {lowering, graph, group, &argument->body, .ok = true};
    ot_body_init(&argument->body, sized_elements(&space));
    group->cuts = ot_cuts_of_shape(space.rank, space.shape);
    lowering->shared.count = 0;
    struct layout everywhere = ot_layout_identity(argument->body.elements);
    argument->value = view ? read_view(&attempt, view, &space, &everywhere).ref
                           : operand(&attempt, node, at, &space, &everywhere).ref;
    return attempt.ok && !argument->body.failed;
}

/* An algorithm reads and writes in an order of its own. */
static bool inlines_a_read_of(const struct lowering *lowering, const struct group *group,
                              const struct node *node, uint32_t storage)
{
    const struct graph *graph = &lowering->compilation->graph;
    for (int at = 0; at < node->operand_count; at++) {
        const struct body *body = &group->arguments[at].body;
        for (uint32_t i = 0; i < body->accesses.count; i++)
            if (body->accesses.items[i].storage == storage &&
                ot_inlined_producer(lowering, operand_view(graph, node, at)))
                return true;
    }
    return false;
}

bool ot_lower_arguments(struct lowering *lowering, struct group *group, const struct node *node)
{
    const struct compilation *compilation = lowering->compilation;
    int count = node->operand_count + node->result_count;
    group->arguments = ot_alloc_zeroed((size_t)count, sizeof *group->arguments);
    bool ok = group->arguments;
    for (int at = 0; ok && at < count; at++)
        ok = lower_argument(lowering, group, node, at);
    for (int at = 0; ok && at < node->result_count; at++)
        ok = !inlines_a_read_of(lowering, group, node,
                                nth_result_view(&compilation->graph, node, at)->storage);
    if (node_checks_indices(node))
        group->indexing_call = node->call;
    return ok && ot_node_parameter_bytes(node, group->arguments) <=
                     target_of(compilation, node)->parameter_bytes;
}

void ot_group_release(const struct graph *graph, struct group *group)
{
    const struct node *node = &graph->nodes.items[group->node];
    for (int at = 0; group->arguments && at < node->operand_count + node->result_count; at++)
        ot_body_release(&group->arguments[at].body);
    ot_free(group->arguments);
    ot_body_release(&group->body);
    ot_section_release(&group->section);
}
