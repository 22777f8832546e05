/* Unlinks the instructions that no effect needs, drops unused parameters, and counts uses. */
#include "loops/loops.h"

/* A prefetch that is not of a run has no one line to fetch. */
static bool has_effect(const struct operation *operation)
{
    enum placement placement = ot_loop_ops[operation->op].placement;
    return (placement == HOISTED_EFFECT || placement == PINNED_EFFECT) &&
           (operation->op != LOOP_PREFETCH || operation->lanes == 1);
}

static bool never_runs(const struct instruction *all, const struct instruction *block)
{
    return block->is.op == LOOP_FOR &&
           all[block->is.operands[0]].low >= all[block->is.operands[1]].high;
}

/* It walks backwards, so it has seen all uses of an instruction before that. */
static void sweep(struct instruction *all, loop_ref block)
{
    loop_ref reversed = 0, kept = 0;
    for (loop_ref at = all[block].first, next; at; reversed = at, at = next) {
        next = all[at].next;
        all[at].next = reversed;
    }
    all[block].last = 0;
    for (loop_ref at = reversed, next; at; at = next) {
        struct instruction *instruction = &all[at];
        next = instruction->next;
        if (never_runs(all, instruction))
            continue;
        sweep(all, at);
        if (!instruction->uses && !instruction->first && !has_effect(&instruction->is))
            continue;
        for (uint32_t k = 0; k < instruction->is.operand_count; k++)
            all[instruction->is.operands[k]].uses++;
        all[block].last = kept ? all[block].last : at;
        instruction->next = kept;
        kept = at;
    }
    all[block].first = kept;
}

bool ot_remove_dead_instructions(struct loops *loops)
{
    struct instruction *all = loops->instructions.items;
    for (uint32_t i = 0; i < loops->instructions.count; i++)
        all[i].uses = 0;
    sweep(all, 0);
    /* Parameters stand in the outermost block, in the order of their numbers. */
    uint32_t count = 0;
    for (loop_ref at = all[0].first; at; at = all[at].next) {
        if (all[at].is.op != LOOP_PARAMETER)
            continue;
        loops->parameters.items[count] = loops->parameters.items[all[at].is.code];
        all[at].is.code = count++;
    }
    loops->parameters.count = count;
    return !loops->failed;
}
