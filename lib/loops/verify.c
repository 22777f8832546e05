/* Checks that each operand is defined before its use and in scope, and that types agree. */
#include "loops/loops.h"

#include "core/diagnostic.h"

static bool have_one_type(const struct operation *a, const struct operation *b)
{
    return a->type == b->type && a->is_index == b->is_index;
}

static const char *find_type_fault(const struct loops *loops, const struct operation *is)
{
    const struct operation *first = operation_at(loops, is->operands[0]);
    const struct operation *last =
        operation_at(loops, is->operands[is->operand_count ? is->operand_count - 1 : 0]);
    bool selects = is->op == LOOP_APPLY && is->code == PRIMITIVE_SELECT;
    bool is_uniform = is->op == LOOP_FOR || (is->op >= LOOP_APPLY && is->op <= LOOP_MAX) ||
                      is->op == LOOP_RAMP || is->op == LOOP_SET;
    for (uint32_t k = 0; k < is->operand_count; k++) {
        const struct operation *operand = operation_at(loops, is->operands[k]);
        if (is_uniform && k >= selects && (!have_one_type(operand, last) || operand->space))
            return "has operands of different types";
        if (operand->lanes > 1 && operand->lanes != is->lanes * (is->op == LOOP_HALF ? 2 : 1) &&
            is->op != LOOP_CALL && is->op != LOOP_STAGE && !operand->space)
            return "has an operand with other lanes";
    }
    if ((selects || is->op == LOOP_IF || is->op == LOOP_FAULT) && first->type != OPTRACE_BOOL)
        return "has a condition that is no bool";
    if (is->op >= LOOP_ADDRESS && is->op <= LOOP_STORE && is->op != LOOP_FAULT && !first->space)
        return "has no pointer";
    if (is->op == LOOP_STORE && first->type != last->type)
        return "stores a value of another type";
    if ((is->op == LOOP_GET || is->op == LOOP_SET) && first->op != LOOP_VARIABLE)
        return "has no variable";
    return NULL;
}

static bool verify_block(const struct loops *loops, loop_ref block, bool *in_scope,
                         const char *step)
{
    const struct instruction *all = loops->instructions.items;
    for (loop_ref at = all[block].first; at; at = all[at].next) {
        const char *fault = find_type_fault(loops, &all[at].is);
        for (uint32_t k = 0; k < all[at].is.operand_count; k++)
            fault = in_scope[all[at].is.operands[k]] ? fault : "has an operand out of scope";
        if (fault)
            return ot_fail(FAIL_INTERNAL, "after '%s', %s %u of a kernel %s", step,
                           ot_loop_ops[all[at].is.op].name, at, fault);
        in_scope[at] = true;
        if (!verify_block(loops, at, in_scope, step))
            return false;
        in_scope[at] = all[at].is.op != LOOP_FOR;
    }
    for (loop_ref at = all[block].first; at; at = all[at].next)
        in_scope[at] = false;
    return true;
}

bool ot_loops_verify(const struct loops *loops, const char *step)
{
    if (loops->block)
        return ot_fail(FAIL_INTERNAL, "after '%s', a block of a kernel is still open", step);
    bool *in_scope = ot_alloc_zeroed(loops->instructions.count, sizeof *in_scope);
    bool ok = in_scope && verify_block(loops, 0, in_scope, step);
    ot_free(in_scope);
    return ok;
}
