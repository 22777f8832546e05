/* Generates each large group in every loop shape, and keeps the one that the tuner finds fastest.
 */
#include "passes/passes.h"

#include "core/arithmetic.h"

#include <string.h>

static const unsigned shapes[MAX_CANDIDATES] = {0,          LOOP_NARROW, LOOP_ROWS, LOOP_COLUMNS,
                                                LOOP_LARGE, LOOP_CACHED};

/* As far as any view of it reaches. */
static int64_t bytes_of(const struct graph *graph, uint32_t storage)
{
    int64_t elements = 0;
    for (uint32_t i = 0; i < graph->views.count; i++) {
        struct geometry geometry = ot_sized_evaluate(&graph->views.items[i].geometry, NULL);
        int64_t end = geometry.offset + 1;
        for (int axis = 0; axis < geometry.rank; axis++)
            end += (geometry.shape[axis] - 1) * geometry.strides[axis];
        if (graph->views.items[i].storage == storage)
            elements = max_i64(elements, end);
    }
    return elements * dtype_bytes(graph->storages.items[storage].dtype);
}

/* Replaces a storage's number by its buffer's. */
static bool find_buffer(const struct graph *graph, struct plan *plan, uint32_t *number)
{
    struct plan_buffer wanted = {.storage = *number, .bytes = bytes_of(graph, *number)};
    for (*number = 0; *number < plan->buffers.count; ++*number)
        if (plan->buffers.items[*number].storage == wanted.storage)
            return true;
    return ARRAY_PUSH(plan->buffers, wanted);
}

/* Views lie where they do in the graph, and every scalar is 1. */
static void apply_patches(const struct graph *graph, struct plan_launch *launch)
{
    for (uint32_t i = 0; i < launch->patches.count; i++) {
        const struct value_patch *patch = &launch->patches.items[i];
        union number value = {.whole = 1};
        if (patch->is_offset)
            value.whole = size_actual(graph->storages.items[patch->source].origin) + patch->offset;
        ot_number_store(ot_number_convert(value, OPTRACE_I64, patch->to), dtype_computed(patch->to),
                        launch->values.items + patch->position);
    }
    launch->patches.count = 0;
}

static bool add_candidate(const struct graph *graph, const struct target *target,
                          const struct section *section, struct tuning *tuning)
{
    struct plan *plan = tuning->plan;
    uint32_t number = plan->launches.count;
    struct plan_step step = {.kind = STEP_LAUNCH, .stream = tuning->stream, .subject = number};
    if (!ARRAY_PUSH(plan->launches,
                    (struct plan_launch){.kernel = number, .indexing_call = NO_INDEX}) ||
        !ARRAY_PUSH(plan->kernels, (struct plan_kernel){0}) || !ARRAY_PUSH(plan->steps, step))
        return false;
    struct plan_launch *launch = &plan->launches.items[number];
    struct kernel_sections sections = {0};
    bool ok = ot_kernel_add_section(&sections, section) &&
              ot_assemble_kernel(target, &sections, false, &plan->kernels.items[number], plan) &&
              ot_complete_kernel(target, &sections, &plan->kernels.items[number]);
    ot_kernel_sections_release(&sections);
    for (uint32_t i = 0; ok && i < launch->buffers.count; i++)
        ok = find_buffer(graph, plan, &launch->buffers.items[i]);
    if (ok)
        apply_patches(graph, launch);
    return ok;
}

/* Work whose candidates are the same, and whose size is within a factor of two, shares a name. */
static bool name_tuning(struct tuning *tuning, int64_t elements)
{
    struct text text = {0};
    ot_text_printf(&text, "%d", __builtin_clzll((uint64_t)elements));
    for (uint32_t i = 0; i < tuning->plan->kernels.count; i++)
        ot_text_add(&text, tuning->plan->kernels.items[i].name);
    ot_name_by_hash(tuning->name, 't', ot_text_string(&text), text.bytes.count);
    bool ok = !text.failed;
    ot_text_release(&text);
    return ok;
}

static bool is_new(const struct section *sections, uint32_t last)
{
    for (uint32_t i = 0; i < last; i++)
        if (strcmp(sections[i].name, sections[last].name) == 0)
            return false;
    return true;
}

static bool tune_group(const struct compilation *compilation, struct group *group)
{
    const struct graph *graph = &compilation->graph;
    const struct node *node = group_node(compilation, group);
    struct tuning tuning = {.stream = node->stream,
                            .plan = ot_alloc_zeroed(1, sizeof(struct plan))};
    struct section sections[COUNT_OF(shapes)] = {0};
    uint32_t count = 0, best = 0;
    bool ok = tuning.plan;
    for (size_t i = 0; ok && i < COUNT_OF(shapes); i++) {
        struct target target = *target_of(compilation, node);
        target.shape |= shapes[i];
        ok =
            ot_generate_section(&target, graph, &group->body, group->has_product, &sections[count]);
        if (ok && is_new(sections, count)) {
            ok = add_candidate(graph, &target, &sections[count++], &tuning);
        } else {
            ot_section_release(&sections[count]);
            sections[count] = (struct section){0};
        }
    }
    ok = ok && (count == 1 || (name_tuning(&tuning, size_actual(group->body.elements)) &&
                               compilation->tuner->decide(compilation->tuner, &tuning, &best)));
    if (ok) {
        struct section former = group->section;
        group->section = sections[best];
        sections[best] = former;
    }
    while (count)
        ot_section_release(&sections[--count]);
    ot_plan_free(tuning.plan);
    return ok;
}

/* Another shape adds in another order, and timing may not choose the same one twice. A kernel that
 * checks indices needs real ones. */
bool ot_tune_sections(struct compilation *compilation)
{
    if (!compilation->tuner || compilation->graph.is_deterministic)
        return true;
    for (uint32_t i = 0; i < compilation->groups.count; i++) {
        struct group *group = &compilation->groups.items[i];
        if (!group->dead && group->is_fused && !group->section.is_small &&
            !group->section.may_fault && !tune_group(compilation, group))
            return false;
    }
    return true;
}
