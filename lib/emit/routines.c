/* Prints the calls of routines, and includes the snippets that each needs. */
#include "emit/emitter.h"
#include "emit/types.h"

/* A snippet has the routine's type, and unless it says otherwise the routine's lanes. */
static const struct need {
    const char *snippet;
    enum routine routine;
    int lanes;
} needs[] = {
    {"transpose4", ROUTINE_LOAD_TILE, 1},       {"transpose_into", ROUTINE_LOAD_TILE, 1},
    {"transpose4", ROUTINE_SPLIT_ROWS, 1},      {"transpose4", ROUTINE_JOIN_ROWS, 1},
    {"store_past_cache", ROUTINE_JOIN_ROWS, 8}, {"store_past_cache", ROUTINE_DRAIN, 16},
    {"transpose4", ROUTINE_PACK_PANELS, 1},     {"transpose_into", ROUTINE_PACK_PANELS, 1},
    {"load_masked", ROUTINE_PACK_PANELS, 0},    {"load_lanes", ROUTINE_PACK_PANELS, 0},
};

void ot_emit_routine(struct emitter *emitter, loop_ref at)
{
    const struct operation *is = operation_at(emitter->loops, at);
    const char *type = ot_kernel_type_name(operation_at(emitter->loops, is->operands[0])->type);
    for (size_t i = 0; i < COUNT_OF(needs); i++)
        if (needs[i].routine == is->code)
            ot_emit_helper(emitter, needs[i].snippet, type,
                           needs[i].lanes ? needs[i].lanes : is->lanes);
    ot_emit_use(emitter, (struct snippet_use){.name = ot_routine_names[is->code],
                                              .type = type,
                                              .lanes = is->lanes,
                                              .rows = is->rows,
                                              .vectors = is->vectors});
    ot_emit(emitter, at, is->op == LOOP_STAGE ? "$H($R, " : "$H(");
    for (uint32_t k = 0; k < is->operand_count; k++) {
        ot_emit_operand(emitter, is->operands[k]);
        ot_text_add(&emitter->code, k + 1 < is->operand_count ? ", " : ")");
    }
}
