/* Prints loops as OpenCL C or CUDA C. On a CPU a value of several lanes is an OpenCL vector. On a
 * GPU it is a short array, and all else is plain C too, so that little but the prelude differs. */
#ifndef OT_EMIT_EMITTER_H
#define OT_EMIT_EMITTER_H

#include "emit/section.h"

struct emitter {
    const struct target *target;
    const struct loops *loops;
    struct section *section;
    struct text code;
    uint32_t *names; /* for each instruction: its temporary's number plus 1, or 0 if it is inline */
    uint32_t named;
    struct snippet_use helper; /* the latest */
};

static inline bool is_vector(const struct emitter *emitter, int lanes)
{
    return lanes > 1 && emitter->target->loops == LOOPS_CPU;
}

static inline bool is_array(const struct emitter *emitter, const struct operation *is)
{
    return is->lanes > 1 && !is->space && emitter->target->loops != LOOPS_CPU;
}

/* Prints a pattern for an instruction. In it,
 *     $0 to $9  are operands with the instruction's lanes, and @0 to @9 those as they are
 *     $T        is its type, $E that of one lane, $L its lanes, and $N those of a vector alone
 *     $R        is its own name, and $H that of the latest helper */
void ot_emit(struct emitter *emitter, loop_ref at, const char *pattern);
void ot_emit_operand(struct emitter *emitter, loop_ref at);
/* Includes a snippet in the kernel. `type` may be null. */
void ot_emit_helper(struct emitter *emitter, const char *name, const char *type, int lanes);
void ot_emit_use(struct emitter *emitter, struct snippet_use use);

/* In expression.c. The value of an instruction, or of lane `l` of an array. */
void ot_emit_expression(struct emitter *emitter, loop_ref at);
/* A stage's array comes before its operands. */
void ot_emit_routine(struct emitter *emitter, loop_ref at);

#endif
