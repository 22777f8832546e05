/* The rules that replace one operation by something simpler. Floats are left as they are. */
#include "loops/loops.h"

#include <math.h>

/* A rule gives 0 if it does not apply. */
typedef loop_ref rule(struct loops *loops, const struct operation *operation);

static double low_of(const struct loops *loops, loop_ref ref)
{
    return loops->instructions.items[ref].low;
}

static double high_of(const struct loops *loops, loop_ref ref)
{
    return loops->instructions.items[ref].high;
}

static void bound_arithmetic(const struct loops *loops, struct instruction *instruction)
{
    loop_ref a = instruction->is.operands[0], b = instruction->is.operands[1];
    bool are_natural = low_of(loops, a) >= 0 && low_of(loops, b) >= 0;
    if (instruction->is.code == PRIMITIVE_ADD) {
        instruction->low = low_of(loops, a) + low_of(loops, b);
        instruction->high = high_of(loops, a) + high_of(loops, b);
    } else if (instruction->is.code == PRIMITIVE_SUB) {
        instruction->low = low_of(loops, a) - high_of(loops, b);
        instruction->high = high_of(loops, a) - low_of(loops, b);
    } else if (instruction->is.code == PRIMITIVE_MUL && are_natural) {
        instruction->low = low_of(loops, a) * low_of(loops, b);
        instruction->high = fmin(high_of(loops, a) * high_of(loops, b), INFINITY);
    } else if (instruction->is.code == PRIMITIVE_DIV && are_natural) {
        instruction->low = 0;
        instruction->high = floor(high_of(loops, a) / fmax(low_of(loops, b), 1));
    } else if (instruction->is.code == PRIMITIVE_REM && are_natural) {
        instruction->low = 0;
        instruction->high = fmin(high_of(loops, a), high_of(loops, b) - 1);
    }
}

/* A range holds for any arguments, since one kernel serves many sizes. */
void ot_find_range(const struct loops *loops, struct instruction *instruction)
{
    const struct operation *is = &instruction->is;
    loop_ref a = is->operands[0], b = is->operands[1];
    instruction->low = -INFINITY;
    instruction->high = INFINITY;
    if (!is->is_index)
        return;
    if (is->op == LOOP_CONSTANT) {
        instruction->low = instruction->high = (double)is->constant.whole;
    } else if (is->op == LOOP_APPLY) {
        bound_arithmetic(loops, instruction);
    } else if (is->op == LOOP_MIN || is->op == LOOP_MAX) {
        double (*choose)(double, double) = is->op == LOOP_MIN ? fmin : fmax;
        instruction->low = choose(low_of(loops, a), low_of(loops, b));
        instruction->high = choose(high_of(loops, a), high_of(loops, b));
    } else if (is->op == LOOP_FOR) {
        instruction->low = low_of(loops, a);
        instruction->high = high_of(loops, b) - 1;
    } else if (is->op == LOOP_PARAMETER || is->op == LOOP_GROUP || is->op == LOOP_THREAD) {
        instruction->low = 0;
    }
}

static loop_ref constant_like(struct loops *loops, const struct operation *like, union number value)
{
    return EMIT(loops, CONSTANT, .type = like->type, .is_index = like->is_index, .constant = value);
}

static loop_ref fold_constants(struct loops *loops, const struct operation *operation)
{
    struct scalar known[MAX_OPERANDS] = {0};
    for (uint32_t k = 0; k < operation->operand_count; k++) {
        const struct operation *operand = operation_at(loops, operation->operands[k]);
        if (operand->op != LOOP_CONSTANT || dtype_is_float(operand->type))
            return 0;
        known[k] = (struct scalar){.type = operand->type, .number = operand->constant};
    }
    if (dtype_is_float(operation->type) ||
        (operation->op == LOOP_APPLY && operation->code == PRIMITIVE_THREEFRY))
        return 0;
    struct scalar result = known[0];
    if (operation->op == LOOP_APPLY)
        result = ot_evaluator.apply(&ot_evaluator, (enum primitive)operation->code, known);
    else if (operation->op == LOOP_CAST)
        result = ot_evaluator.cast(&ot_evaluator, result, operation->type);
    else if (operation->op != LOOP_LIKELY)
        result =
            known[(known[0].number.whole < known[1].number.whole) == (operation->op == LOOP_MAX)];
    return constant_like(loops, operation, result.number);
}

/* x + 0, x * 1, x * 0, and their like for conditions. */
static loop_ref drop_identity(struct loops *loops, const struct operation *operation)
{
    loop_ref a = operation->operands[0], b = operation->operands[1];
    enum primitive primitive = (enum primitive)operation->code;
    bool is_bool = operation->type == OPTRACE_BOOL;
    if (primitive == PRIMITIVE_SELECT && operation_at(loops, a)->op == LOOP_CONSTANT)
        return operation->operands[is_constant(loops, a, 0) ? 2 : 1];
    bool adds = primitive == (is_bool ? PRIMITIVE_OR : PRIMITIVE_ADD);
    bool multiplies = primitive == (is_bool ? PRIMITIVE_AND : PRIMITIVE_MUL);
    for (int side = 0; side < 2 && (adds || multiplies); side++) {
        if (is_constant(loops, operation->operands[side], multiplies))
            return operation->operands[!side];
        if (is_constant(loops, operation->operands[side], !multiplies) && (multiplies || is_bool))
            return operation->operands[side];
    }
    if ((primitive == PRIMITIVE_SUB && is_constant(loops, b, 0)) ||
        (primitive == PRIMITIVE_DIV && is_constant(loops, b, 1)))
        return a;
    bool is_zero = (primitive == PRIMITIVE_SUB && a == b && operation->is_index) ||
                   (primitive == PRIMITIVE_REM && is_constant(loops, b, 1));
    return is_zero ? constant_like(loops, operation, (union number){0}) : 0;
}

/* Where a < b is known: a / b is 0 and a % b is a, and comparisons and extremes are settled. */
static loop_ref use_ranges(struct loops *loops, const struct operation *operation)
{
    loop_ref a = operation->operands[0], b = operation->operands[1];
    bool is_below = high_of(loops, a) < low_of(loops, b);
    bool is_above = low_of(loops, a) >= high_of(loops, b);
    if (!is_below && !is_above)
        return 0;
    if (operation->op != LOOP_APPLY)
        return is_below == (operation->op == LOOP_MIN) ? a : b;
    if (operation->code == PRIMITIVE_LT)
        return ot_loops_constant(loops, OPTRACE_BOOL, is_below);
    if (!is_below || low_of(loops, a) < 0)
        return 0;
    return operation->code == PRIMITIVE_REM   ? a
           : operation->code == PRIMITIVE_DIV ? ot_loops_index(loops, 0)
                                              : 0;
}

/* Sums of ramps and scalars, and their multiples, are ramps. */
static loop_ref keep_ramp(struct loops *loops, const struct operation *operation)
{
    enum primitive primitive = (enum primitive)operation->code;
    if (operation->type != OPTRACE_I64 || operation->lanes == 1 || primitive > PRIMITIVE_MUL)
        return 0;
    loop_ref firsts[2], steps[2];
    int ramps = 0;
    for (int k = 0; k < 2; k++) {
        const struct operation *operand = operation_at(loops, operation->operands[k]);
        bool is_ramp = operand->op == LOOP_RAMP;
        if (!is_ramp && operand->lanes > 1)
            return 0;
        ramps += is_ramp;
        firsts[k] = is_ramp ? operand->operands[0] : operation->operands[k];
        steps[k] = is_ramp                      ? operand->operands[1]
                   : primitive == PRIMITIVE_MUL ? firsts[k]
                                                : ot_loops_constant(loops, OPTRACE_I64, 0);
    }
    if (primitive == PRIMITIVE_MUL && ramps == 2)
        return 0;
    loop_ref first = EMIT(loops, APPLY, .code = primitive, OPERANDS(firsts[0], firsts[1]));
    loop_ref step = EMIT(loops, APPLY, .code = primitive, OPERANDS(steps[0], steps[1]));
    return EMIT(loops, RAMP, .lanes = operation->lanes, OPERANDS(first, step));
}

/* A cast to its operand's own type, and encoding what has just been decoded. */
static loop_ref drop_cast(struct loops *loops, const struct operation *operation)
{
    const struct operation *from = operation_at(loops, operation->operands[0]);
    if (from->type == operation->type && from->is_index == operation->is_index)
        return operation->operands[0];
    bool encodes = dtype_computed(operation->type) != operation->type;
    return encodes && from->op == LOOP_CAST &&
                   operation_at(loops, from->operands[0])->type == operation->type
               ? from->operands[0]
               : 0;
}

static bool is_bit_op_on_bytes(const struct operation *is)
{
    return is->op == LOOP_APPLY && is->lanes > 1 && dtype_is_integer(is->type) &&
           dtype_bytes(is->type) == 1 && (is->code == PRIMITIVE_AND || is->code == PRIMITIVE_SHR);
}

/* Bits that are taken out of bytes, only to be widened, are taken out of words. The bytes then
 * widen as they are loaded, and a CPU has no shift of bytes. */
static loop_ref widen_first(struct loops *loops, const struct operation *cast)
{
    struct operation from = *operation_at(loops, cast->operands[0]);
    if (!is_bit_op_on_bytes(&from) || dtype_bytes(cast->type) != 4)
        return 0;
    loop_ref a = EMIT(loops, CAST, .type = OPTRACE_I32, OPERANDS(from.operands[0]));
    loop_ref b = EMIT(loops, CAST, .type = OPTRACE_I32, OPERANDS(from.operands[1]));
    return EMIT(loops, CAST, .type = cast->type,
                OPERANDS(EMIT(loops, APPLY, .code = from.code, OPERANDS(a, b))));
}

/* Offsets that make a ramp, or one offset for all lanes, need only an ordinary load. */
static loop_ref load_run(struct loops *loops, const struct operation *gather)
{
    struct operation offsets = *operation_at(loops, gather->operands[1]);
    struct operation mask = *operation_at(loops, gather->operands[2]);
    bool is_ramp = offsets.op == LOOP_RAMP, is_whole = is_constant(loops, gather->operands[2], 1);
    if (!is_ramp && (offsets.lanes > 1 || !is_whole))
        return 0;
    loop_ref first = is_ramp ? offsets.operands[0] : gather->operands[1];
    loop_ref stride = is_ramp ? offsets.operands[1] : ot_loops_index(loops, 0);
    loop_ref count = is_whole ? ot_loops_index(loops, offsets.lanes) : mask.operands[0];
    loop_ref pointer = EMIT(loops, ADDRESS, OPERANDS(gather->operands[0], first));
    if (is_whole || mask.op == LOOP_LANE_MASK)
        return EMIT(loops, LOAD, .lanes = offsets.lanes, OPERANDS(pointer, stride, count));
    return is_constant(loops, stride, 1) ? EMIT(loops, MASKED_LOAD, .lanes = offsets.lanes,
                                                OPERANDS(pointer, gather->operands[2]))
                                         : 0;
}

static loop_ref prefetch_run(struct loops *loops, const struct operation *prefetch)
{
    const struct operation *offset = operation_at(loops, prefetch->operands[1]);
    return offset->op == LOOP_RAMP ? EMIT(loops, PREFETCH, .code = prefetch->code,
                                          OPERANDS(prefetch->operands[0], offset->operands[0]))
                                   : 0;
}

static loop_ref count_all_lanes(struct loops *loops, const struct operation *operation)
{
    loop_ref a = operation->operands[0], b = operation->operands[1];
    if (operation->op == LOOP_LANE_MASK)
        return low_of(loops, a) >= operation->lanes ? ot_loops_constant(loops, OPTRACE_BOOL, 1) : 0;
    return low_of(loops, b) - high_of(loops, a) >= operation->code
               ? ot_loops_index(loops, operation->code)
               : 0;
}

/* What gives its first operand back. */
static loop_ref drop_no_op(struct loops *loops, const struct operation *operation)
{
    bool is_no_op = operation->op == LOOP_HALF
                        ? operation_at(loops, operation->operands[0])->lanes == 1
                    : operation->op == LOOP_FAULT ? is_constant(loops, operation->operands[0], 0)
                                                  : is_constant(loops, operation->operands[1], 0);
    return is_no_op ? operation->operands[0] : 0;
}

bool ot_simplify(struct loops *loops, const struct operation *operation, loop_ref *result)
{
    static rule *const rules[LOOP_CALL + 1][4] = {
        [LOOP_APPLY] = {fold_constants, drop_identity, use_ranges, keep_ramp},
        [LOOP_MIN] = {fold_constants, use_ranges},
        [LOOP_MAX] = {fold_constants, use_ranges},
        [LOOP_CAST] = {drop_cast, fold_constants, widen_first},
        [LOOP_LIKELY] = {fold_constants},
        [LOOP_RAMP] = {drop_no_op},
        [LOOP_LANE_COUNT] = {count_all_lanes},
        [LOOP_LANE_MASK] = {count_all_lanes},
        [LOOP_HALF] = {drop_no_op},
        [LOOP_ADDRESS] = {drop_no_op},
        [LOOP_GATHER] = {load_run},
        [LOOP_FAULT] = {drop_no_op},
        [LOOP_PREFETCH] = {prefetch_run}};
    *result = 0;
    for (size_t i = 0; !*result && i < COUNT_OF(*rules) && rules[operation->op][i]; i++)
        *result = rules[operation->op][i](loops, operation);
    return *result;
}
