/* Writes the plan's steps and kernels from the groups. */
#include "passes/passes.h"

#include "core/hash_table.h"
#include "passes/user_steps.h"

#include <string.h>

struct emitter {
    struct compilation *compilation;
    struct index_map kernels_by_name;
};

/* Takes the kernel's source. A long chain repeats one kernel many times. */
static bool intern_kernel(struct emitter *emitter, const struct target *target,
                          const struct kernel_sections *sections, struct plan_kernel *kernel,
                          uint32_t *index)
{
    struct plan *plan = emitter->compilation->plan;
    uint32_t *known =
        index_map_at(&emitter->kernels_by_name, XXH3_64bits(kernel->name, strlen(kernel->name)));
    if (known &&
        (*known == NO_INDEX || strcmp(plan->kernels.items[*known].name, kernel->name) != 0)) {
        *index = *known = plan->kernels.count;
        if (ot_complete_kernel(target, sections, kernel) && ARRAY_PUSH(plan->kernels, *kernel))
            return true;
        known = NULL;
    }
    ot_free(kernel->source);
    if (known)
        *index = *known;
    return known;
}

static bool add_launch(struct emitter *emitter, uint32_t first)
{
    struct compilation *compilation = emitter->compilation;
    struct plan *plan = compilation->plan;
    const struct group *groups = compilation->groups.items;
    if (!ARRAY_PUSH(plan->launches, (struct plan_launch){.indexing_call = NO_INDEX}))
        return false;
    struct plan_launch *launch = &plan->launches.items[plan->launches.count - 1];
    struct kernel_sections sections = {0};
    bool ok = true;
    for (uint32_t at = first; ok && at != NO_INDEX; at = groups[at].next) {
        ok = ot_kernel_add_section(&sections, &groups[at].section);
        uint32_t count = launch->ops.count + groups[at].ops.count;
        for (int i = 0; i < groups[at].ops.kind_count; i++)
            ot_summarise_op(&launch->ops, groups[at].ops.kinds[i]);
        launch->ops.count = count;
        if (groups[at].section.may_fault)
            launch->indexing_call = groups[at].indexing_call;
    }
    struct plan_kernel kernel = {0};
    const struct target *target = target_of(compilation, group_node(compilation, &groups[first]));
    ok = ok && ot_assemble_kernel(target, &sections, groups[first].is_serial, &kernel, launch) &&
         intern_kernel(emitter, target, &sections, &kernel, &launch->kernel);
    for (uint32_t i = 0; ok && i < launch->buffers.count; i++)
        launch->buffers.items[i] = compilation->buffer_of[launch->buffers.items[i]];
    ot_kernel_sections_release(&sections);
    return ok;
}

static void describe_copy(const struct compilation *compilation, const struct node *node,
                          enum step_kind kind, struct plan_step *step)
{
    const struct graph_view *view = kind == STEP_SEND ? operand_view(&compilation->graph, node, 0)
                                                      : result_view(&compilation->graph, node);
    const struct graph_storage *storage = &compilation->graph.storages.items[view->storage];
    step->kind = kind;
    step->storage = view->storage;
    step->buffer = compilation->buffer_of[view->storage];
    step->offset = view->geometry.offset - storage->origin;
    step->element_bytes = dtype_bytes(storage->dtype);
    step->bytes = geometry_elements(&view->geometry) * step->element_bytes;
}

static bool add_product(const struct compilation *compilation, const struct node *node,
                        struct plan_product *product)
{
    const struct graph *graph = &compilation->graph;
    struct plan *plan = compilation->plan;
    for (int i = 0; i < PRODUCT_MATRICES; i++) {
        const struct graph_view *view = ot_product_view(graph, node, i);
        product->operands[i] = (struct product_operand){
            compilation->buffer_of[view->storage], view->storage,
            view->geometry.offset - graph->storages.items[view->storage].origin};
    }
    struct plan_step step = {.kind = STEP_PRODUCT,
                             .stream = node->stream,
                             .subject = plan->products.count,
                             .call = node->call};
    return ARRAY_PUSH(plan->products, *product) && ARRAY_PUSH(plan->steps, step);
}

static bool add_step(struct emitter *emitter, uint32_t index)
{
    struct compilation *compilation = emitter->compilation;
    const struct node *node = group_node(compilation, &compilation->groups.items[index]);
    if (node->is_opaque && node->callee)
        return ot_emit_user_step(compilation, node, &emitter->kernels_by_name);
    struct plan_product product = {0};
    if (ot_library_takes(compilation, node, &product.shape))
        return add_product(compilation, node, &product);
    struct plan_step step = {.stream = node->stream, .subject = node->other, .call = node->call};
    switch (node->op) {
    case OP_RECORD_EVENT:
        step.kind = STEP_RECORD;
        break;
    case OP_WAIT_EVENT:
        step.kind = STEP_WAIT_EVENT;
        break;
    case OP_WAIT_STREAM:
        step.kind = STEP_WAIT_STREAM;
        break;
    case OP_WRITE:
        describe_copy(compilation, node, STEP_UPLOAD, &step);
        break;
    case OP_SEND_ACROSS:
        describe_copy(compilation, node, STEP_SEND, &step);
        break;
    case OP_RECEIVE_ACROSS:
        describe_copy(compilation, node, STEP_RECEIVE, &step);
        break;
    default:
        step.kind = STEP_LAUNCH;
        step.subject = compilation->plan->launches.count;
        if (!add_launch(emitter, index))
            return false;
    }
    return ARRAY_PUSH(compilation->plan->steps, step);
}

bool ot_emit_steps(struct compilation *compilation)
{
    struct emitter emitter = {.compilation = compilation};
    bool ok = true;
    for (uint32_t i = 0; ok && i < compilation->groups.count; i++) {
        const struct group *group = &compilation->groups.items[i];
        ok = group->dead || group->follows || add_step(&emitter, i);
    }
    ot_index_map_release(&emitter.kernels_by_name);
    return ok;
}
