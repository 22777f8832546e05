#include "schedule/nest.h"

#include "core/diagnostic.h"
#include "graph/combiner.h"

enum { STRIDED_LOAD_COST = 16, MAX_COST = 1 << 20 };

static void describe_access(struct nest *nest, uint32_t index, const struct cuts *cuts)
{
    const struct body_access *source = &nest->body->accesses.items[index];
    struct nest_access *access = &nest->accesses[index];
    access->dtype = source->storage == NO_INDEX
                        ? OPTRACE_I64
                        : nest->graph->storages.items[source->storage].dtype;
    access->offset = source->layout.offset;
    access->is_loaded = source->is_loaded;
    for (int axis = 0; axis < nest->rank; axis++) {
        access->strides[axis] = ot_layout_stride_at(&source->layout, cuts->at[axis]);
        access->axes |= (size_is(access->strides[axis], 0) ? 0 : 1U) << axis;
    }
    access->indexed_rank = (int)source->indexed.count;
    for (int axis = 0; axis < access->indexed_rank; axis++) {
        access->indexed_sizes[axis] = source->indexed.sizes[axis];
        access->indexed_strides[axis] = source->indexed.strides[axis];
    }
}

static void find_axes(struct nest *nest, struct cuts cuts)
{
    const struct body *body = nest->body;
    struct layout along = ot_layout_along(body->elements, body->length, body->inner);
    ot_cuts_add(&cuts, &along);
    for (uint32_t i = 0; i < body->accesses.count; i++)
        ot_cuts_add(&cuts, &body->accesses.items[i].layout);
    nest->rank = cuts.count - 1;
    nest->elements = body->elements;
    nest->length = body->length;
    for (int axis = 0; axis < nest->rank; axis++) {
        nest->sizes[axis] = size_ceil_div(cuts.at[axis + 1], cuts.at[axis]);
        if (!size_is(ot_layout_stride_at(&along, cuts.at[axis]), 0))
            nest->reduced |= 1U << axis;
    }
    for (uint32_t i = 0; i < body->accesses.count; i++)
        describe_access(nest, i, &cuts);
}

static int own_cost(const struct nest *nest, const struct value *value)
{
    switch (value->kind) {
    case VALUE_APPLY:
        return ot_primitive_cost((enum primitive)value->code, value->type);
    case VALUE_LOAD:
        return value->operand_count ? STRIDED_LOAD_COST : 1;
    case VALUE_CONSTANT:
    case VALUE_SCALAR:
        return 0;
    case VALUE_REDUCE:
        return value->code == OP_REDUCE
                   ? 2 * (int)combiner_length(&nest->graph->nodes.items[value->subject])
                   : 2;
    default:
        return 2;
    }
}

static void describe_value(struct nest *nest, uint32_t index)
{
    const struct value *value = nest_value(nest, index);
    struct nest_value *info = &nest->values[index];
    int cost = own_cost(nest, value);
    if (value->kind == VALUE_LOAD || value->kind == VALUE_INDEX)
        info->axes = nest->accesses[value->subject].axes;
    bool is_strided = value->kind == VALUE_LOAD && nest_is_strided(nest, value->subject, 0);
    info->cost = is_strided ? STRIDED_LOAD_COST : cost;
    for (int k = 0; k < value->operand_count; k++) {
        struct nest_value *operand = &nest->values[value->operands[k]];
        operand->uses++;
        info->axes |= operand->axes;
        if (operand->axes & nest->reduced)
            info->cost = (int)min_i64(info->cost + operand->cost, MAX_COST);
    }
    if (value->kind == VALUE_REDUCE) {
        info->axes = ((1U << nest->rank) - 1) & ~nest->reduced;
        nest->passes = (int)max_i64(nest->passes, value->level);
    }
    nest->cost += info->axes ? cost : 0;
}

static bool describe(struct nest *nest, const struct target *target, const struct graph *graph,
                     const struct body *body, bool has_product, struct cuts cuts)
{
    *nest =
        (struct nest){.target = target, .graph = graph, .body = body, .has_product = has_product};
    nest->values = ot_alloc_zeroed(body->values.count, sizeof *nest->values);
    nest->accesses = ot_alloc_zeroed(body->accesses.count, sizeof *nest->accesses);
    if (!nest->values || !nest->accesses)
        return false;
    find_axes(nest, cuts);
    for (uint32_t i = 0; i < body->values.count; i++) {
        if (nest_value(nest, i)->type == OPTRACE_F64 && !target->has_f64)
            return ot_fail(FAIL_DTYPE, "this device has no f64 arithmetic");
        describe_value(nest, i);
    }
    for (uint32_t i = 0; i < body->stores.count; i++) {
        struct body_store store = body->stores.items[i];
        nest->accesses[store.access].is_stored = true;
        nest->values[store.value].uses++;
        nest->cost += 2;
        if (nest_is_per_element(nest, store.access))
            nest->passes = (int)max_i64(nest->passes, nest_value(nest, store.value)->level + 1);
    }
    return true;
}

bool ot_nest_init(struct nest *nest, const struct target *target, const struct graph *graph,
                  const struct body *body, bool has_product)
{
    return describe(nest, target, graph, body, has_product, ot_cuts_of_space(body->elements));
}

bool ot_nest_init_cut(struct nest *nest, const struct target *target, const struct graph *graph,
                      const struct body *body, const struct cuts *cuts)
{
    return describe(nest, target, graph, body, false, *cuts);
}

void ot_nest_release(struct nest *nest)
{
    ot_free(nest->values);
    ot_free(nest->accesses);
}
