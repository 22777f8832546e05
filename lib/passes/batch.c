/* Generates each group's code, and puts small neighbours of one stream into one launch.
 * Independent groups can run side by side. On a CPU small work takes one work-item, so dependent
 * groups can share a launch too, by running one after another. */
#include "passes/passes.h"

#include "core/diagnostic.h"
#include "passes/algorithms.h"
#include "passes/chains.h"

#include <string.h>

/* These bound the device compiler's time on one kernel. */
enum { MAX_SECTIONS = 256, MAX_DISTINCT_SECTIONS = 24 };

struct batch {
    uint32_t first; /* NO_INDEX: none is open */
    uint32_t last;
    uint32_t segment;
    struct kernel_sections sections;
    bool all_single;
};

/* The first group of the latest launch that did so, plus 1. */
struct storage_state {
    uint32_t read_by, written_by;
};

static bool generate(const struct compilation *compilation, const struct graph *graph,
                     struct group *group)
{
    const struct node *node = group_node(compilation, group);
    const struct target *target = target_of(compilation, node);
    if (group->arguments)
        return ot_generate_node_section(target, graph, node, group->arguments,
                                        &ot_algorithm_of(node)->loops, &group->section);
    return ot_generate_section(target, graph, &group->body, group->has_product, &group->section);
}

/* Its code is to suit every part of the list, whatever its size and place. */
static bool generate_piece(struct compilation *compilation, struct group *group)
{
    struct graph graph = compilation->graph;
    const struct node *node = group_node(compilation, group);
    bool *from = &graph.storages.items[operand_view(&graph, node, 0)->storage].anchored;
    bool *to = &graph.storages.items[result_view(&graph, node)->storage].anchored;
    bool was_from = *from, was_to = *to;
    graph.traced = *from = *to = false;
    bool ok = generate(compilation, &graph, group);
    *from = was_from;
    *to = was_to;
    return ok;
}

bool ot_generate_sections(struct compilation *compilation)
{
    for (uint32_t i = 0; i < compilation->groups.count; i++) {
        struct group *group = &compilation->groups.items[i];
        if (!group->dead && (group->is_fused || group->arguments) &&
            !(group->is_piece ? generate_piece(compilation, group)
                              : generate(compilation, &compilation->graph, group)))
            return false;
    }
    return true;
}

static bool depends_on(const struct storage_state *storages, const struct section *section,
                       uint32_t first)
{
    for (uint32_t i = 0; i < section->parameters.count; i++) {
        const struct parameter *parameter = &section->parameters.items[i];
        if (parameter->kind != PARAMETER_BUFFER)
            continue;
        const struct storage_state *storage = &storages[parameter->source];
        if (storage->written_by == first + 1 ||
            (parameter->written && storage->read_by == first + 1))
            return true;
    }
    return false;
}

static void note_buffers(struct storage_state *storages, const struct section *section,
                         uint32_t first)
{
    for (uint32_t i = 0; i < section->parameters.count; i++) {
        const struct parameter *parameter = &section->parameters.items[i];
        if (parameter->kind == PARAMETER_BUFFER && parameter->written)
            storages[parameter->source].written_by = first + 1;
        else if (parameter->kind == PARAMETER_BUFFER)
            storages[parameter->source].read_by = first + 1;
    }
}

static const struct body_access *stored_by(const struct group *piece)
{
    return &piece->body.accesses.items[piece->body.stores.items[0].access];
}

static bool continues_list(const struct compilation *compilation, const struct batch *batch,
                           const struct group *group)
{
    const struct group *groups = compilation->groups.items, *first = &groups[batch->first];
    const struct target *target = target_of(compilation, group_node(compilation, group));
    bool continues = first->is_piece && group->is_piece &&
                     strcmp(first->section.name, group->section.name) == 0 &&
                     stored_by(first)->storage == stored_by(group)->storage &&
                     batch->sections.list.count < ot_list_capacity(target, &group->section);
    for (uint32_t at = batch->first; continues && at != NO_INDEX; at = groups[at].next)
        continues = !ot_accesses_overlap(stored_by(&groups[at]), stored_by(group));
    return continues;
}

static bool try_to_join(struct compilation *compilation, struct batch *batch, uint32_t index,
                        bool is_dependent)
{
    struct group *groups = compilation->groups.items, *group = &groups[index];
    const struct section *section = &group->section;
    if (batch->first == NO_INDEX || !section->is_small ||
        batch->sections.list.count == MAX_SECTIONS ||
        batch->segment != group_node(compilation, group)->segment)
        return false;
    const struct target *target = target_of(compilation, group_node(compilation, group));
    bool is_list = groups[batch->first].is_piece || group->is_piece;
    if (is_list && !continues_list(compilation, batch, group))
        return false;
    bool is_serial = !is_list && (groups[batch->first].is_serial || is_dependent);
    bool all_single = batch->all_single && size_is(section->groups, 1);
    if (is_serial && !(target->loops == LOOPS_CPU && all_single))
        return false;
    if (!ot_kernel_add_section(&batch->sections, section) ||
        batch->sections.distinct > MAX_DISTINCT_SECTIONS ||
        batch->sections.parameter_bytes > target->parameter_bytes)
        return false;
    groups[batch->first].is_serial = is_serial;
    groups[batch->last].next = index;
    group->follows = true;
    batch->last = index;
    batch->all_single = all_single;
    return true;
}

static bool take_group(struct compilation *compilation, struct batch *batch,
                       struct storage_state *storages, uint32_t index)
{
    const struct group *group = &compilation->groups.items[index];
    const struct section *section = &group->section;
    if (section->is_chained) {
        batch->first = NO_INDEX;
        return true;
    }
    bool is_dependent = batch->first != NO_INDEX && depends_on(storages, section, batch->first);
    if (!try_to_join(compilation, batch, index, is_dependent)) {
        if (ot_failed())
            return false;
        ot_kernel_sections_release(&batch->sections);
        *batch = (struct batch){.first = section->is_small ? index : NO_INDEX,
                                .last = index,
                                .segment = group_node(compilation, group)->segment,
                                .all_single = size_is(section->groups, 1)};
        if (!section->is_small)
            return true;
        if (!ot_kernel_add_section(&batch->sections, section))
            return false;
    }
    note_buffers(storages, section, batch->first);
    return true;
}

bool ot_batch_launches(struct compilation *compilation)
{
    const struct graph *graph = &compilation->graph;
    struct storage_state *storages = ot_alloc_zeroed(graph->storages.count, sizeof *storages);
    struct batch batch = {0};
    uint32_t *firsts = ot_alloc(graph->stream_count * sizeof *firsts);
    uint32_t *next_of_stream = ot_alloc(compilation->groups.count * sizeof *next_of_stream);
    bool ok = storages && firsts && next_of_stream && ot_chain_groups(compilation);
    for (uint32_t i = 0; ok && i < graph->stream_count; i++)
        firsts[i] = NO_INDEX;
    for (uint32_t i = compilation->groups.count; ok && i-- > 0;) {
        uint32_t *first = &firsts[group_node(compilation, &compilation->groups.items[i])->stream];
        next_of_stream[i] = *first;
        *first = compilation->groups.items[i].dead ? *first : i;
    }
    /* A stream at a time, so that another stream's marks do not replace its own. */
    for (uint32_t stream = 0; ok && stream < graph->stream_count; stream++) {
        batch.first = NO_INDEX;
        for (uint32_t i = firsts[stream]; ok && i != NO_INDEX; i = next_of_stream[i])
            ok = take_group(compilation, &batch, storages, i);
    }
    ot_free(firsts);
    ot_free(next_of_stream);
    ot_kernel_sections_release(&batch.sections);
    ot_free(storages);
    return ok;
}
