/* Finds a run of short groups that repeats, as the layers of a network do for a single token, and
 * makes each repeat one launch: a chain. Between two launches a CPU's threads go to sleep and are
 * woken again, which takes as long as such a group. In a chain they only wait for each other; see
 * emit/snippets/chain.cl. Cutting at the period gives all the repeats the same kernel. */
#include "passes/chains.h"

#include "core/diagnostic.h"

#include <string.h>

enum { MIN_PERIOD = 3, MAX_PERIOD = 24, MIN_REPEATS = 3 };

/* The first takes a compute unit well under a millisecond. The second bounds the memory, since the
 * temporaries of one launch share none. */
enum { MAX_ELEMENTS_A_UNIT = 1 << 22, MAX_STORED_BYTES = 1 << 17 };

struct run {
    ARRAY(uint32_t) groups;
};

static bool stores_little(const struct graph *graph, const struct section *section)
{
    for (uint32_t i = 0; i < section->parameters.count; i++) {
        const struct parameter *parameter = &section->parameters.items[i];
        if (parameter->kind != PARAMETER_BUFFER || !parameter->written)
            continue;
        const struct graph_storage *storage = &graph->storages.items[parameter->source];
        if (!storage->external && size_hint(storage_bytes(storage)) > MAX_STORED_BYTES)
            return false;
    }
    return true;
}

static bool may_be_chained(const struct compilation *compilation, const struct group *group)
{
    const struct node *node = group_node(compilation, group);
    if (!group->section.source || group->section.shared_bytes || group->is_piece)
        return false;
    const struct target *target = target_of(compilation, node);
    struct size elements =
        group->is_fused ? group->body.elements : ot_largest_argument(&compilation->graph, node);
    return target->runs_chains && target->loops == LOOPS_CPU &&
           size_hint(elements) <= (int64_t)MAX_ELEMENTS_A_UNIT * target->compute_units &&
           stores_little(&compilation->graph, &group->section);
}

/* Batching already runs small groups one after another, on one thread. */
static bool is_worth_a_chain(const struct group *groups, const uint32_t *period, uint32_t length)
{
    uint32_t shared = 0;
    for (uint32_t i = 0; i < length; i++)
        shared += !groups[period[i]].section.is_small;
    return shared >= 2;
}

static uint32_t count_repeats(const struct group *groups, const uint32_t *run, uint32_t length,
                              uint32_t period)
{
    uint32_t end = period;
    while (end < length &&
           strcmp(groups[run[end]].section.name, groups[run[end - period]].section.name) == 0)
        end++;
    return end / period;
}

/* It takes several launches where the device's limit on arguments asks for that. */
static bool link_chain(struct compilation *compilation, const uint32_t *members, uint32_t count)
{
    struct group *groups = compilation->groups.items;
    const struct target *target =
        target_of(compilation, group_node(compilation, &groups[*members]));
    struct kernel_sections sections = {.is_chain = true};
    uint32_t fitting = 0;
    while (fitting < count && ot_kernel_add_section(&sections, &groups[members[fitting]].section) &&
           sections.parameter_bytes + CHAIN_PARAMETER_BYTES <= target->parameter_bytes)
        fitting++;
    ot_kernel_sections_release(&sections);
    for (uint32_t i = 1; i < fitting; i++) {
        struct group *before = &groups[members[i - 1]], *group = &groups[members[i]];
        before->next = members[i];
        before->section.is_chained = group->section.is_chained = group->follows = true;
    }
    fitting += !fitting;
    return !ot_failed() &&
           (fitting == count || link_chain(compilation, members + fitting, count - fitting));
}

/* Chains the repeats that start the run, if any do, and gives the number of groups that it has
 * passed. */
static uint32_t chain_start_of(struct compilation *compilation, const uint32_t *run,
                               uint32_t length)
{
    const struct group *groups = compilation->groups.items;
    for (uint32_t period = MIN_PERIOD; period <= MAX_PERIOD && MIN_REPEATS * period <= length;
         period++) {
        uint32_t repeats = count_repeats(groups, run, length, period);
        if (repeats < MIN_REPEATS)
            continue;
        if (!is_worth_a_chain(groups, run, period))
            return repeats > MAX_PERIOD ? (repeats - 1) * period : 1;
        for (uint32_t i = 0;
             i < repeats && link_chain(compilation, run + (size_t)i * period, period);)
            i++;
        return repeats * period;
    }
    return 1;
}

static void end_run(struct compilation *compilation, struct run *run)
{
    for (uint32_t at = 0; at < run->groups.count && !ot_failed();)
        at += chain_start_of(compilation, run->groups.items + at, run->groups.count - at);
    run->groups.count = 0;
}

bool ot_chain_groups(struct compilation *compilation)
{
    if (compilation->groups.count < MIN_PERIOD * MIN_REPEATS)
        return true;
    struct run run = {0};
    uint32_t segment = NO_INDEX;
    for (uint32_t i = 0; i < compilation->groups.count && !ot_failed(); i++) {
        const struct group *group = &compilation->groups.items[i];
        if (group->dead)
            continue;
        bool joins = may_be_chained(compilation, group);
        if (!joins || group_node(compilation, group)->segment != segment)
            end_run(compilation, &run);
        segment = group_node(compilation, group)->segment;
        if (joins)
            (void)ARRAY_PUSH(run.groups, i);
    }
    end_run(compilation, &run);
    ARRAY_RELEASE(run.groups);
    return !ot_failed();
}
