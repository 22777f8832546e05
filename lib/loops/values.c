/* Builds the body's values and stores at the current position. */
#include "loops/builder.h"

static loop_ref build_position(const struct builder *builder, uint32_t access)
{
    struct loops *loops = builder->loops;
    loop_ref first = ot_loops_widen(loops, ot_address(builder, access, builder->positions));
    int lanes = lanes_along(builder, builder->nest->accesses[access].axes);
    loop_ref step = builder->accesses[access].strides[builder->schedule->vector_axis];
    return lanes == 1 ? first
                      : EMIT(loops, RAMP, .lanes = (uint8_t)lanes,
                             OPERANDS(first, ot_loops_widen(loops, step)));
}

static loop_ref compute(struct builder *builder, const struct value *value)
{
    struct scalar_handler *handler = &builder->guarded.base;
    loop_ref operands[MAX_VALUE_OPERANDS] = {0};
    struct scalar scalars[MAX_VALUE_OPERANDS] = {0};
    for (int k = 0; k < value->operand_count; k++) {
        operands[k] = ot_build_value(builder, value->operands[k]);
        scalars[k] = ot_loops_scalar(builder->loops, operands[k]);
    }
    switch (value->kind) {
    case VALUE_CONSTANT:
        return handler->constant(handler, value->type, value->constant).ref;
    case VALUE_SCALAR:
        return ot_scalar_parameter(builder, value->subject, (optrace_dtype)value->code);
    case VALUE_INDEX:
        return build_position(builder, value->subject);
    case VALUE_CAST:
        return handler->cast(handler, scalars[0], (optrace_dtype)value->code).ref;
    case VALUE_APPLY:
        return handler->apply(handler, (enum primitive)value->code, scalars).ref;
    default: /* A reduction is defined before anything asks for it. */
        return value->operand_count ? ot_load_indexed(builder, value, operands)
                                    : ot_decode(builder, ot_load_access(builder, value->subject),
                                                builder->nest->accesses[value->subject].dtype);
    }
}

void ot_define_value(struct builder *builder, uint32_t value, loop_ref built)
{
    struct built_value *known = &builder->values[value];
    known->latest = built;
    known->round = builder->round;
    if (!builder->schedule->values[value].is_cached)
        return;
    int lanes = lanes_along(builder, builder->nest->values[value].axes);
    known->cache = ot_new_slots(builder, nest_value(builder->nest, value)->type, lanes);
    ot_store_whole(builder, ot_slot(builder, known->cache, lanes), lanes, built);
}

loop_ref ot_build_value(struct builder *builder, uint32_t value)
{
    struct built_value *known = &builder->values[value];
    if (known->result)
        return known->result;
    if (known->round != builder->round && known->cache) {
        int lanes = lanes_along(builder, builder->nest->values[value].axes);
        known->latest = ot_load_whole(builder, ot_slot(builder, known->cache, lanes), lanes);
        known->round = builder->round;
    } else if (known->round != builder->round && !builder->loops->failed) {
        ot_define_value(builder, value, compute(builder, nest_value(builder->nest, value)));
    }
    return known->latest;
}

/* Whether it stores what it has loaded, for each element or else for each row. */
static bool updates(const struct nest *nest, bool elements)
{
    for (uint32_t i = 0; i < nest->body->accesses.count; i++)
        if (nest_is_per_element(nest, i) == elements && nest->accesses[i].is_loaded &&
            nest->accesses[i].is_stored)
            return true;
    return false;
}

void ot_build_stores(struct builder *builder, bool elements)
{
    struct loops *loops = builder->loops;
    const struct nest *nest = builder->nest;
    const struct body_store *stores = nest->body->stores.items;
    /* Otherwise each value is stored as soon as it is made, which frees its register. */
    bool is_loaded_first = !elements || updates(nest, true) || builder->schedule->group_size > 1;
    for (uint32_t i = 0; is_loaded_first && i < nest->body->stores.count; i++)
        if (nest_is_per_element(nest, stores[i].access) == elements)
            ot_build_value(builder, stores[i].value);
    /* Other threads of the team may still have to load what one of them is about to store. */
    bool is_shared = !elements && team_size(nest, builder->schedule) > 1;
    if (is_shared && updates(nest, false))
        EMIT(loops, BARRIER, .code = 0);
    if (is_shared) {
        loop_ref leads = COMPUTE(loops, EQ, builder->member, constant_index(builder, 0));
        EMIT(loops, IF, OPERANDS(COMPUTE(loops, AND, builder->task_exists, leads)));
    }
    for (uint32_t i = 0; i < nest->body->stores.count; i++)
        if (nest_is_per_element(nest, stores[i].access) == elements)
            ot_store_access(builder, stores[i].access,
                            ot_encode(builder, ot_build_value(builder, stores[i].value),
                                      nest->accesses[stores[i].access].dtype));
    if (is_shared)
        ot_loops_close(loops);
}
