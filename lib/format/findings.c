#include "format/findings.h"

#include "format/analysis.h"

#include <stdlib.h>

static bool add_finding(struct findings *findings, enum finding_kind kind, uint32_t action,
                        uint32_t other)
{
    const struct action *actions = findings->survey->actions.items;
    return ARRAY_PUSH(findings->list,
                      (struct program_finding){
                          kind, actions[action].statement,
                          other == NO_INDEX ? NO_INDEX : actions[other].statement, action, other});
}

/* Real races are sought without the wide accesses, whose repairs could hide them. */
static bool add_races(struct findings *findings, bool possible_ones)
{
    const struct action *actions = findings->survey->actions.items;
    struct repairs repairs = {0};
    bool ok = ot_find_races(findings->survey, possible_ones, &repairs);
    for (uint32_t i = 0; ok && i < repairs.list.count; i++) {
        struct repair repair = repairs.list.items[i];
        if (possible_ones == (actions[repair.earlier].is_wide || actions[repair.later].is_wide))
            ok = add_finding(findings, possible_ones ? FINDING_POSSIBLE_RACE : FINDING_RACE,
                             repair.later, repair.earlier);
    }
    ARRAY_RELEASE(repairs.list);
    return ok;
}

/* A wait for an event that was never recorded is needless too, but is reported once. */
static bool add_idle_waits(struct findings *findings)
{
    const struct action_list all_actions = actions_of(findings->survey);
    const struct survey *survey = findings->survey;
    struct action_indices needless = {0};
    bool *is_recorded = ot_alloc_zeroed(survey->events.count + 1, sizeof *is_recorded);
    bool ok = is_recorded && ot_find_needless_waits(&all_actions, &(struct repairs){0}, &needless);
    for (uint32_t i = 0, next = 0; ok && i < survey->actions.count; i++) {
        const struct action *action = &survey->actions.items[i];
        bool is_needless = next < needless.list.count && needless.list.items[next] == i;
        next += is_needless;
        if (action->kind == ACTION_RECORD)
            is_recorded[action->subject] = true;
        else if ((action->kind == ACTION_WAIT_EVENT || action->kind == ACTION_SEE_EVENT) &&
                 !is_recorded[action->subject])
            ok = add_finding(findings, FINDING_UNRECORDED_EVENT, i, NO_INDEX);
        else if (is_needless)
            ok = add_finding(findings, FINDING_REDUNDANT_WAIT, i, NO_INDEX);
    }
    ot_free(is_recorded);
    ARRAY_RELEASE(needless.list);
    return ok;
}

static bool add_unwritten_reads(struct findings *findings)
{
    struct action_indices reads = {0};
    bool ok = ot_find_unwritten_reads(findings->survey, &reads);
    for (uint32_t i = 0; ok && i < reads.list.count; i++)
        ok = add_finding(findings, FINDING_UNINITIALIZED_READ, reads.list.items[i], NO_INDEX);
    ARRAY_RELEASE(reads.list);
    return ok;
}

static int by_statement(const void *left, const void *right)
{
    const struct program_finding *a = left, *b = right;
    uint32_t keys[][2] = {{a->statement, b->statement},
                          {a->kind, b->kind},
                          {a->other_statement, b->other_statement},
                          {a->subject, b->subject}};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

static bool sort(struct findings *findings)
{
    if (findings->list.count > 1)
        qsort(findings->list.items, findings->list.count, sizeof *findings->list.items,
              by_statement);
    return true;
}

bool ot_check_lifetimes(const struct survey *survey, struct findings *findings)
{
    const struct program *program = survey->program;
    *findings = (struct findings){.survey = survey};
    for (uint32_t i = 0; i < program->late_uses.count; i++) {
        const struct late_use *use = &program->late_uses.items[i];
        struct program_finding finding = {FINDING_USE_AFTER_FREE, use->statement,
                                          program->names.items[use->name].freed_by, i, NO_INDEX};
        if (!ARRAY_PUSH(findings->list, finding))
            return false;
    }
    return sort(findings);
}

bool ot_check_program(const struct survey *survey, struct findings *findings)
{
    return ot_check_lifetimes(survey, findings) && add_races(findings, false) &&
           (!survey->has_wide_actions || add_races(findings, true)) && add_idle_waits(findings) &&
           add_unwritten_reads(findings) && sort(findings);
}
