/* Writes the plan's steps and kernels from the groups. */
#include "passes/passes.h"

#include "core/hash_table.h"
#include "passes/user_steps.h"
#include "plan/instance.h"

#include <string.h>

struct emitter {
    struct compilation *compilation;
    struct index_map known_kernels;
};

/* Takes the kernel's source. A long chain repeats one kernel many times. */
static bool intern_kernel(struct emitter *emitter, const struct target *target,
                          const struct kernel_sections *sections, struct plan_kernel *kernel,
                          uint32_t *index)
{
    struct plan *plan = emitter->compilation->plan;
    uint32_t *known =
        index_map_at(&emitter->known_kernels, XXH3_64bits(kernel->name, strlen(kernel->name)));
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
    struct kernel_sections sections = {.is_list =
                                           groups[first].is_piece && groups[first].next != NO_INDEX,
                                       .is_chain = groups[first].section.is_chained};
    bool ok = true;
    for (uint32_t at = first; ok && at != NO_INDEX; at = groups[at].next) {
        ok = ot_kernel_add_section(&sections, &groups[at].section);
        plan->order_of_sums +=
            groups[at].section.order_of_sums * (2 * group_node(compilation, &groups[at])->call + 1);
        uint32_t count = launch->ops.count + groups[at].ops.count;
        for (int i = 0; i < groups[at].ops.kind_count; i++)
            ot_summarise_op(&launch->ops, groups[at].ops.kinds[i]);
        launch->ops.count = count;
        if (groups[at].section.may_fault)
            launch->indexing_call = groups[at].indexing_call;
    }
    struct plan_kernel kernel = {0};
    const struct target *target = target_of(compilation, group_node(compilation, &groups[first]));
    ok = ok && (!sections.is_list || ot_kernel_pad_list(target, &sections)) &&
         (!sections.is_chain || ot_kernel_end_chain(&sections)) &&
         ot_assemble_kernel(target, &sections, groups[first].is_serial, &kernel, plan) &&
         intern_kernel(emitter, target, &sections, &kernel, &launch->kernel);
    for (uint32_t i = 0; ok && i < launch->buffers.count; i++)
        launch->buffers.items[i] = compilation->buffer_of[launch->buffers.items[i]];
    ot_kernel_sections_release(&sections);
    return ok;
}

static bool add_copy(struct compilation *compilation, const struct node *node, enum step_kind kind,
                     struct plan_step step)
{
    const struct graph *graph = &compilation->graph;
    struct plan *plan = compilation->plan;
    const struct graph_view *view =
        kind == STEP_SEND ? operand_view(graph, node, 0) : result_view(graph, node);
    step.kind = kind;
    step.storage = view->storage;
    step.buffer = compilation->buffer_of[view->storage];
    step.element_bytes = dtype_bytes(graph->storages.items[view->storage].dtype);
    if (!ARRAY_PUSH(plan->steps, step))
        return false;
    struct plan_step *added = &plan->steps.items[plan->steps.count - 1];
    return PLAN_SET(plan, PART_STEPS, 0, added->offset, geometry_from_origin(graph, view).offset) &&
           PLAN_SET(plan, PART_STEPS, 0, added->bytes,
                    size_mul(sized_elements(&view->geometry), size_of(step.element_bytes)));
}

static bool add_step(struct emitter *emitter, uint32_t index)
{
    struct compilation *compilation = emitter->compilation;
    const struct node *node = group_node(compilation, &compilation->groups.items[index]);
    if (node->is_opaque && node->callee)
        return ot_emit_user_step(compilation, node, &emitter->known_kernels);
    if (ot_library_takes(compilation, node)) {
        compilation->plan->order_of_sums += node->call + 1;
        return ot_emit_library_product(compilation, node);
    }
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
        return add_copy(compilation, node, STEP_UPLOAD, step);
    case OP_SEND_ACROSS:
        return add_copy(compilation, node, STEP_SEND, step);
    case OP_RECEIVE_ACROSS:
        return add_copy(compilation, node, STEP_RECEIVE, step);
    default:
        step.kind = STEP_LAUNCH;
        step.subject = compilation->plan->launches.count;
        if (!add_launch(emitter, index))
            return false;
    }
    return ARRAY_PUSH(compilation->plan->steps, step);
}

struct writers {
    uint32_t first, end;
};

static void note_writes(const struct compilation *compilation, uint32_t first_group,
                        struct writers *by_storage)
{
    const struct group *groups = compilation->groups.items;
    uint32_t step = compilation->plan->steps.count;
    struct group_access access;
    for (uint32_t at = first_group; at != NO_INDEX; at = groups[at].next)
        for (uint32_t i = 0; ot_group_access(&compilation->graph, &groups[at], i, &access); i++) {
            struct writers *writers = &by_storage[access.storage];
            if (access.writes)
                *writers = (struct writers){writers->end ? writers->first : step, step + 1};
        }
}

bool ot_emit_steps(struct compilation *compilation)
{
    struct emitter emitter = {.compilation = compilation};
    struct writers *writers = ot_alloc_zeroed(compilation->graph.storages.count, sizeof *writers);
    bool ok = writers;
    for (uint32_t i = 0; ok && i < compilation->groups.count; i++) {
        const struct group *group = &compilation->groups.items[i];
        if (group->dead || group->follows)
            continue;
        note_writes(compilation, i, writers);
        ok = add_step(&emitter, i);
    }
    const struct flow *flow = &compilation->plan->flow;
    for (uint32_t i = 0; ok && i < flow->views.count; i++) {
        struct flow_view *view = &flow->views.items[i];
        if (view->is_temporary)
            continue;
        view->first_writer = writers[view->storage].first;
        view->writers_end = writers[view->storage].end;
    }
    ot_free(writers);
    ot_index_map_release(&emitter.known_kernels);
    return ok;
}
