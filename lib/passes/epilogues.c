/* Moves each generated matrix product into the elementwise group that first reads it, which then
 * runs on each tile as that is finished. A product that no group takes gets a body that stores it.
 */
#include "passes/passes.h"

/* Groups count from 1 here, so that 0 is none. */
struct storage_state {
    uint32_t last_write, last_access; /* so far */
    uint32_t final_access;
};

static bool is_open_product(const struct compilation *compilation, const struct group *group)
{
    const struct node *node = group_node(compilation, group);
    return !group->dead && !group->is_fused && node_is_product(node) &&
           !ot_library_takes(compilation, node);
}

/* The body must read the product in place and along its rows, and leave its operands alone. */
static bool suits(const struct compilation *compilation, const struct group *group,
                  const struct node *product)
{
    const struct graph *graph = &compilation->graph;
    const struct graph_view *result = result_view(graph, product);
    const struct body *body = &group->body;
    struct size columns = result->geometry.shape[result->geometry.rank - 1];
    if (!size_is(body->length, 1) ||
        !size_equal(body->elements, sized_elements(&result->geometry)) ||
        group_node(compilation, group)->segment != product->segment ||
        ot_body_parameter_bytes(body) + PRODUCT_PARAMETER_BYTES >
            target_of(compilation, product)->parameter_bytes)
        return false;
    struct layout whole = ot_layout_of(&result->geometry);
    struct layout rows = ot_layout_along(body->elements, columns, size_of(1));
    struct cuts cuts = group->cuts;
    bool ok = ot_cuts_add(&cuts, &rows) && size_equal(cuts.at[1], columns);
    for (uint32_t i = 0; i < body->accesses.count; i++) {
        const struct body_access *access = &body->accesses.items[i];
        ok &= size_high(ot_layout_stride_at(&access->layout, size_of(1))) <= 1;
        if (access->storage == result->storage)
            ok &= size_is(access->indexed_size, 0) && !access->picked &&
                  ot_layouts_equal(&access->layout, &whole);
    }
    for (uint32_t i = 0; i < body->stores.count; i++)
        for (int operand = 0; operand < 2; operand++)
            ok &= body->accesses.items[body->stores.items[i].access].storage !=
                  operand_view(graph, product, operand)->storage;
    return ok;
}

/* The group that made a storage, if that is a product which nothing keeps from running later. */
static struct group *movable_product(struct compilation *compilation,
                                     const struct storage_state *storages, uint32_t storage)
{
    uint32_t number = storages[storage].last_write;
    struct group *maker = number ? &compilation->groups.items[number - 1] : NULL;
    if (!maker || storages[storage].last_access != number || !is_open_product(compilation, maker))
        return NULL;
    const struct node *node = group_node(compilation, maker);
    for (int operand = 0; operand < 2; operand++)
        if (storages[operand_view(&compilation->graph, node, operand)->storage].last_write > number)
            return NULL;
    return maker;
}

static bool stores_to(const struct body *body, uint32_t access)
{
    for (uint32_t i = 0; i < body->stores.count; i++)
        if (body->stores.items[i].access == access)
            return true;
    return false;
}

static bool take_product(struct compilation *compilation, struct storage_state *storages,
                         uint32_t number)
{
    struct group *group = &compilation->groups.items[number - 1];
    struct body *body = &group->body;
    for (uint32_t i = 0; i < body->values.count; i++) {
        const struct value *value = &body->values.items[i];
        if (value->kind != VALUE_LOAD)
            continue;
        struct body_access *access = &body->accesses.items[value->subject];
        struct group *maker = movable_product(compilation, storages, access->storage);
        if (!maker || !suits(compilation, group, group_node(compilation, maker)))
            continue;
        maker->dead = true;
        group->product = group_node(compilation, maker);
        ot_summarise_op(&group->ops, OP_BATCHED_PRODUCT);
        access->is_loaded = false;
        bool is_needed = storages[access->storage].final_access > number ||
                         !storage_is_temporary(&compilation->graph.storages.items[access->storage]);
        return !is_needed || stores_to(body, value->subject) ||
               ARRAY_PUSH(body->stores, (struct body_store){value->subject, i});
    }
    return true;
}

static bool store_product(const struct compilation *compilation, struct group *group)
{
    const struct node *node = group->product = group_node(compilation, group);
    const struct graph_view *result = result_view(&compilation->graph, node);
    struct body *body = &group->body;
    group->is_fused = true;
    ot_body_init(body, sized_elements(&result->geometry));
    struct body_access access = {.storage = result->storage,
                                 .layout = ot_layout_of(&result->geometry)};
    struct value load = {.kind = VALUE_LOAD,
                         .type = (optrace_dtype)node->dtype,
                         .subject = ot_body_access(body, &access)};
    struct body_store store = {load.subject, ot_body_add(body, &load).ref};
    return !body->failed && ARRAY_PUSH(body->stores, store);
}

static void note_accesses(const struct compilation *compilation, struct storage_state *storages,
                          uint32_t number, bool is_survey)
{
    const struct group *group = &compilation->groups.items[number - 1];
    struct group_access access;
    for (uint32_t i = 0; !group->dead && ot_group_access(&compilation->graph, group, i, &access);
         i++) {
        struct storage_state *storage = &storages[access.storage];
        *(is_survey ? &storage->final_access : &storage->last_access) = number;
        if (!is_survey && access.writes)
            storage->last_write = number;
    }
}

bool ot_fuse_epilogues(struct compilation *compilation)
{
    struct group *groups = compilation->groups.items;
    uint32_t count = compilation->groups.count, first = 0;
    while (first < count && !is_open_product(compilation, &groups[first]))
        first++;
    if (first == count)
        return true;
    struct storage_state *storages =
        ot_alloc_zeroed(compilation->graph.storages.count, sizeof *storages);
    bool ok = storages;
    for (uint32_t i = first; ok && i < count; i++)
        note_accesses(compilation, storages, i + 1, true);
    for (uint32_t i = first; ok && i < count; i++) {
        ok = groups[i].dead || !groups[i].is_fused || take_product(compilation, storages, i + 1);
        note_accesses(compilation, storages, i + 1, false);
    }
    for (uint32_t i = first; ok && i < count; i++)
        ok = !is_open_product(compilation, &groups[i]) || store_product(compilation, &groups[i]);
    ot_free(storages);
    return ok;
}
