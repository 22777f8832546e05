/* Adds instructions: types them, shares equal ones, and hoists each as far as it can go. */
#include "loops/loops.h"

#include "core/hash_table.h"

#include <string.h>

enum { USUAL_INSTRUCTIONS = 128 };

const struct loop_op_info ot_loop_ops[] = {
#define LOOP_OP(NAME, text, placement) {text, placement},
    LOOP_OPS(LOOP_OP)
#undef LOOP_OP
};

const char *const ot_routine_names[] = {
    "exchange",     "load_tile",   "split_rows", "join_rows",       "drain",  "radix_sort",
    "bitonic_sort", "pack_panels", "pack_rows",  "transpose_panel", "matmul", "gpu_matmul"};

static void take_type(struct operation *operation, const struct operation *from)
{
    operation->type = from->type;
    operation->is_index = from->is_index;
}

static void infer_type(const struct loops *loops, struct operation *operation)
{
    const struct operation *first = operation_at(loops, operation->operands[0]);
    uint8_t widest = 1;
    for (uint32_t k = 0; k < operation->operand_count; k++) {
        const struct operation *operand = operation_at(loops, operation->operands[k]);
        widest = operand->space || operand->lanes < widest ? widest : operand->lanes;
    }
    operation->lanes = operation->lanes ? operation->lanes : widest;
    switch (operation->op) {
    case LOOP_APPLY:
        if (operation->code >= PRIMITIVE_LT && operation->code <= PRIMITIVE_NE)
            operation->type = OPTRACE_BOOL;
        else
            take_type(
                operation,
                operation_at(loops, operation->operands[operation->code == PRIMITIVE_SELECT]));
        break;
    case LOOP_FOR:
    case LOOP_GROUP:
    case LOOP_THREAD:
    case LOOP_LANE_COUNT:
    case LOOP_MISALIGNMENT:
        operation->type = OPTRACE_I64;
        operation->is_index = true;
        break;
    case LOOP_LANE_MASK:
        operation->type = OPTRACE_BOOL;
        break;
    case LOOP_ADDRESS:
    case LOOP_STAGE:
        operation->space = operation->op == LOOP_STAGE ? SPACE_PRIVATE : first->space;
        take_type(operation, first);
        break;
    case LOOP_CONSTANT:
    case LOOP_PARAMETER:
    case LOOP_CAST:
    case LOOP_ARRAY:
    case LOOP_CALL:
        break;
    default:
        take_type(operation, first);
    }
}

/* Memory that the kernel is given does not change under its loads; its own arrays do. */
static bool is_hoisted(const struct loops *loops, const struct operation *operation)
{
    return ot_loop_ops[operation->op].placement <= HOISTED_EFFECT &&
           (operation->op != LOOP_LOAD ||
            (operation_at(loops, operation->operands[0])->space == SPACE_GLOBAL &&
             operation->code != LOAD_PINNED));
}

/* An `if` may be all that keeps its address in range. */
static bool touches_memory(const struct operation *operation)
{
    return (operation->op >= LOOP_LOAD && operation->op <= LOOP_FAULT) ||
           operation->op == LOOP_STAGE;
}

static loop_ref outermost_block(const struct loops *loops, const struct operation *operation)
{
    const struct instruction *all = loops->instructions.items;
    int depth = 0;
    for (uint32_t k = 0; k < operation->operand_count; k++)
        depth = (int)max_i64(depth, all[operation->operands[k]].depth);
    loop_ref block = loops->block;
    while (all[block].depth > depth && !(all[block].is.op == LOOP_IF && touches_memory(operation)))
        block = all[block].block;
    return block;
}

static void link_into_block(struct loops *loops, loop_ref ref)
{
    struct instruction *all = loops->instructions.items, *block = &all[all[ref].block];
    *(block->last ? &all[block->last].next : &block->first) = ref;
    block->last = ref;
}

/* A block is linked only when it closes, so what is hoisted out of it comes before it. */
static loop_ref append(struct loops *loops, const struct operation *operation, loop_ref block)
{
    loop_ref ref = loops->instructions.count;
    bool opens = operation->op == LOOP_FOR || operation->op == LOOP_IF;
    struct instruction added = {.is = *operation,
                                .block = block,
                                .depth = loops->instructions.items[block].depth + opens,
                                .is_open = opens};
    ot_find_range(loops, &added);
    loops->failed |= !ARRAY_PUSH(loops->instructions, added);
    if (loops->failed)
        return 0;
    if (opens)
        loops->block = ref;
    else
        link_into_block(loops, ref);
    return ref;
}

loop_ref ot_loops_add(struct loops *loops, struct operation *operation)
{
    loop_ref result = 0;
    infer_type(loops, operation);
    if (loops->failed || ot_simplify(loops, operation, &result))
        return result;
    if (!is_hoisted(loops, operation))
        return append(loops, operation, loops->block);
    size_t bytes = offsetof(struct operation, operands) + operation->operand_count * sizeof result;
    uint32_t *known = index_map_at(&loops->known, XXH3_64bits(operation, bytes));
    loops->failed = !known;
    const struct instruction *all = loops->instructions.items;
    if (known && (*known == NO_INDEX || !all[all[*known].block].is_open ||
                  memcmp(&all[*known].is, operation, bytes) != 0))
        *known = append(loops, operation, outermost_block(loops, operation));
    return known ? *known : 0;
}

void ot_loops_close(struct loops *loops)
{
    if (loops->failed)
        return;
    struct instruction *block = &loops->instructions.items[loops->block];
    block->is_open = false;
    link_into_block(loops, loops->block);
    loops->block = block->block;
}

loop_ref ot_loops_constant(struct loops *loops, optrace_dtype type, int64_t value)
{
    return ot_scalar_literal(&loops->handler, type, (double)value).ref;
}

loop_ref ot_loops_index(struct loops *loops, int64_t value)
{
    return EMIT(loops, CONSTANT, .type = OPTRACE_I64, .is_index = true, .constant.whole = value);
}

loop_ref ot_loops_widen(struct loops *loops, loop_ref index)
{
    return EMIT(loops, CAST, .type = OPTRACE_I64, OPERANDS(index));
}

loop_ref ot_loops_open_for(struct loops *loops, enum loop_kind kind, loop_ref begin, loop_ref end,
                           int64_t step)
{
    loop_ref increment = ot_loops_index(loops, step);
    return EMIT(loops, FOR, .code = kind, OPERANDS(begin, end, increment, begin));
}

struct scalar ot_loops_scalar(const struct loops *loops, loop_ref ref)
{
    return (struct scalar){.type = operation_at(loops, ref)->type, .ref = ref};
}

static struct scalar add_constant(struct scalar_handler *handler, optrace_dtype type,
                                  union number value)
{
    struct loops *loops = (struct loops *)handler;
    return ot_loops_scalar(loops, EMIT(loops, CONSTANT, .type = (uint8_t)type, .constant = value));
}

static struct scalar add_cast(struct scalar_handler *handler, struct scalar value, optrace_dtype to)
{
    struct loops *loops = (struct loops *)handler;
    loop_ref ref = value.ref;
    if (to == OPTRACE_BOOL && value.type != to) {
        loop_ref zero = ot_loops_constant(loops, value.type, 0);
        return ot_loops_scalar(loops, COMPUTE(loops, NE, ref, zero));
    }
    /* Encoding and decoding round it. */
    optrace_dtype steps[] = {dtype_computed(to), to, dtype_computed(to)};
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        ref = EMIT(loops, CAST, .type = (uint8_t)steps[i], OPERANDS(ref));
    return ot_loops_scalar(loops, ref);
}

static struct scalar add_apply(struct scalar_handler *handler, enum primitive primitive,
                               const struct scalar *operands)
{
    struct loops *loops = (struct loops *)handler;
    struct operation operation = {.op = LOOP_APPLY, .code = primitive};
    for (int k = 0; k < ot_primitives[primitive].arity; k++)
        operation.operands[operation.operand_count++] = operands[k].ref;
    return ot_loops_scalar(loops, ot_loops_add(loops, &operation));
}

bool ot_loops_init(struct loops *loops)
{
    *loops =
        (struct loops){.handler = {add_constant, add_cast, add_apply}, .index_type = OPTRACE_I64};
    return ARRAY_RESERVE(loops->instructions, USUAL_INSTRUCTIONS) &&
           ARRAY_PUSH(loops->instructions, (struct instruction){.is.lanes = 1, .is_open = true});
}

void ot_loops_release(struct loops *loops)
{
    ARRAY_RELEASE(loops->instructions);
    ARRAY_RELEASE(loops->parameters);
    ot_index_map_release(&loops->known);
}
