/* Chooses the values that a CPU keeps in private arrays from one pass to the next. */
#include "schedule/chooser.h"

enum { RECOMPUTED_COST = 8 };

struct walk {
    struct chooser *chooser;
    int pass;
    int *last_pass; /* for each value: the latest that computes it, plus 1 */
    int64_t room;
};

/* Walks what a pass needs, and caches the costly values that an earlier pass has computed. */
static void cache_repeats(struct walk *walk, uint32_t index)
{
    const struct nest *nest = walk->chooser->nest;
    struct schedule *schedule = walk->chooser->schedule;
    const struct value *value = nest_value(nest, index);
    if (!(nest->values[index].axes & nest->reduced) || schedule->values[index].is_cached ||
        walk->last_pass[index] == walk->pass + 1)
        return;
    int64_t bytes = schedule->capacity * max_i64(dtype_bytes(value->type), 4) *
                    (innermost_axis(nest, schedule) == schedule->vector_axis ? 1 : schedule->lanes);
    if (walk->last_pass[index] && bytes <= walk->room &&
        choose_whether(walk->chooser, nest->values[index].cost > RECOMPUTED_COST)) {
        walk->room -= bytes;
        schedule->values[index].is_cached = true;
        return;
    }
    walk->last_pass[index] = walk->pass + 1;
    for (int k = 0; k < value->operand_count; k++)
        cache_repeats(walk, value->operands[k]);
}

static bool cache_rows(struct chooser *chooser)
{
    const struct nest *nest = chooser->nest;
    const struct body *body = nest->body;
    struct walk walk = {.chooser = chooser,
                        .last_pass = ot_alloc_zeroed(body->values.count, sizeof(int)),
                        .room = MAX_PRIVATE_BYTES};
    for (; walk.last_pass && walk.pass < nest->passes; walk.pass++) {
        for (uint32_t i = 0; i < body->values.count; i++)
            for (int k = 0; k < nest_value(nest, i)->operand_count; k++)
                if (nest_reduces_in_pass(nest, i, walk.pass))
                    cache_repeats(&walk, nest_value(nest, i)->operands[k]);
        for (uint32_t i = 0; walk.pass + 1 == nest->passes && i < body->stores.count; i++)
            cache_repeats(&walk, body->stores.items[i].value);
    }
    ot_free(walk.last_pass);
    return walk.last_pass;
}

/* Each reduction, and each value made from those that the elements use. */
static void cache_columns(const struct nest *nest, struct value_schedule *values)
{
    for (uint32_t i = 0; i < nest->body->values.count; i++) {
        const struct value *value = nest_value(nest, i);
        values[i].is_cached = value->kind == VALUE_REDUCE || value->kind == VALUE_PART;
        bool takes_elements = nest->values[i].axes & nest->reduced || value->kind == VALUE_REDUCE;
        for (int k = 0; takes_elements && k < value->operand_count; k++) {
            uint32_t operand = value->operands[k];
            values[operand].is_cached |=
                nest_value(nest, operand)->level && !(nest->values[operand].axes & nest->reduced);
        }
    }
}

bool ot_choose_cached_values(struct chooser *chooser)
{
    const struct nest *nest = chooser->nest;
    const struct schedule *schedule = chooser->schedule;
    if (reduces_columns(nest, schedule))
        cache_columns(nest, schedule->values);
    return nest->passes < 2 || nest->reduced != 1U << innermost_axis(nest, schedule) ||
           !schedule->capacity || cache_rows(chooser);
}
