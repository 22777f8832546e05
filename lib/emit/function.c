/* Prints statements, and wraps them in a function. */
#include "emit/emitter.h"
#include "emit/types.h"

#include <inttypes.h>

enum { USUAL_CODE_BYTES = 2000 };

/* Index arithmetic reads better where it is used. Nothing changes what such a value is made of. */
static bool is_inline(const struct instruction *instruction)
{
    const struct operation *is = &instruction->is;
    bool is_simple = is->op == LOOP_APPLY && is->lanes == 1 && is->is_index;
    return (is->op >= LOOP_CONSTANT && is->op <= LOOP_THREAD) || is->op == LOOP_ADDRESS ||
           (is_simple && instruction->uses == 1);
}

static void emit_array(struct emitter *emitter, loop_ref at)
{
    const struct operation *is = operation_at(emitter->loops, at);
    if (is->space == SPACE_SHARED) {
        int64_t bytes = dtype_bytes(is->type == OPTRACE_BOOL ? OPTRACE_I32 : is->type);
        int64_t end = 8 * (int64_t)is->code + is->constant.whole * bytes;
        emitter->section->shared_bytes = (uint32_t)max_i64(emitter->section->shared_bytes, end);
        ot_emit(emitter, at, "LOCAL $E *$R = (LOCAL $E *)");
        ot_text_printf(&emitter->code, "(scratch + %u)", is->code);
        return;
    }
    ot_emit(emitter, at, "$E $R");
    ot_text_printf(&emitter->code, "[%" PRId64 "]%s", is->constant.whole,
                   emitter->target->loops == LOOPS_CPU ? " ALIGNED" : "");
    if (is->op == LOOP_STAGE) {
        ot_text_add(&emitter->code, "; ");
        ot_emit_routine(emitter, at);
    }
}

static const char *store_pattern(struct emitter *emitter, const struct operation *is)
{
    const char *type = ot_kernel_type_name(is->type);
    if (is->lanes == 1)
        return "*@0 = @3";
    if (is_array(emitter, is)) {
        ot_emit_helper(emitter, "store_array", type, is->lanes);
        return "$E $R[$L]; EACH(l, $L) $R[l] = $3; $H($R, @0, @1, @2)";
    }
    bool is_whole = is_constant(emitter->loops, is->operands[1], 1) &&
                    is_constant(emitter->loops, is->operands[2], is->lanes);
    if (is_whole && !is->code)
        return "STORE($E, $L, $3, @0)";
    ot_emit_helper(emitter, is_whole ? "store_past_cache" : "store_lanes", type, is->lanes);
    return is_whole ? "$H($3, @0)" : "$H($3, @0, @1, @2)";
}

static const char *fault_pattern(struct emitter *emitter, const struct operation *is)
{
    emitter->section->may_fault = true;
    ot_emit_helper(emitter, "fault", NULL, 1);
    if (!is_vector(emitter, is->lanes))
        return is->lanes > 1 ? "EACH(l, $L) $H($0, $1, @2, fault + @3)"
                             : "$H(@0, @1, @2, fault + @3)";
    ot_emit_helper(emitter, "all_lanes", NULL, is->lanes);
    ot_emit_helper(emitter, "fault_lanes", NULL, is->lanes);
    return "if (!ot_all_lanes$N(~$0)) $H($0, $1, @2, fault + @3)";
}

/* Null for the definition of a value. */
static const char *statement_pattern(struct emitter *emitter, const struct operation *is)
{
    switch (is->op) {
    case LOOP_FOR:
        if (is->constant.whole)
            ot_text_printf(&emitter->code, "_Pragma(\"unroll %d\") ", (int)is->constant.whole);
        else if (is->code != FOR_PLAIN)
            ot_text_add(&emitter->code, is->code == FOR_UNROLLED ? "UNROLLED " : "ROLLED ");
        return "for ($T $R = @0; $R < @1; $R += @2) {\n";
    case LOOP_IF:
        return "if (@0) {\n";
    case LOOP_STORE:
        return store_pattern(emitter, is);
    case LOOP_FAULT:
        return fault_pattern(emitter, is);
    case LOOP_PREFETCH:
        return is->code ? "PREFETCH(@0 + @1)" : "PREFETCH_FAR(@0 + @1)";
    case LOOP_SET:
        return is_array(emitter, is) ? "EACH(l, $L) $0 = $1" : "@0 = $1";
    case LOOP_BARRIER:
        return "BARRIER";
    case LOOP_LOAD:
        if (!is_array(emitter, is))
            return NULL;
        ot_emit_helper(emitter, "load_array", ot_kernel_type_name(is->type), is->lanes);
        return "$E $R[$L]; $H($R, @0, @1, @2)";
    default:
        return NULL;
    }
}

static void emit_block(struct emitter *emitter, loop_ref block, int indent)
{
    static const char spaces[] = "                                ";
    const struct instruction *all = emitter->loops->instructions.items;
    size_t margin = (size_t)min_i64(indent, sizeof spaces - 1);
    for (loop_ref at = all[block].first; at; at = all[at].next) {
        const struct operation *is = &all[at].is;
        if (is_inline(&all[at]))
            continue;
        emitter->names[at] = ++emitter->named;
        ot_text_append(&emitter->code, spaces, margin);
        const char *pattern = statement_pattern(emitter, is);
        if (pattern) {
            ot_emit(emitter, at, pattern);
        } else if (is->op == LOOP_ARRAY || is->op == LOOP_STAGE) {
            emit_array(emitter, at);
        } else {
            ot_emit(emitter, at,
                    is->has_no_value        ? ""
                    : is_array(emitter, is) ? "$E $R[$L]; EACH(l, $L) $R[l] = "
                                            : "$T $R = ");
            ot_emit_expression(emitter, at);
        }
        bool opens = is->op == LOOP_FOR || is->op == LOOP_IF;
        emit_block(emitter, at, indent + 4);
        ot_text_append(&emitter->code, spaces, opens ? margin : 0);
        ot_text_add(&emitter->code, opens ? "}\n" : ";\n");
    }
}

static void emit_signature(const struct emitter *emitter, struct text *out)
{
    const struct loops *loops = emitter->loops;
    ot_text_add(out, "(");
    for (uint32_t i = 0; i < loops->parameters.count; i++) {
        const struct parameter *parameter = &loops->parameters.items[i];
        const char *type = ot_parameter_type_name(parameter);
        if (parameter->kind == PARAMETER_BUFFER)
            ot_text_printf(out, "GLOBAL %s%s *RESTRICT p%u, ", parameter->written ? "" : "const ",
                           type, i);
        else
            ot_text_printf(out, "%s %c%u, ", type, "posn"[parameter->kind], i);
    }
    ot_text_printf(
        out, "%s%s%s group)\n{\n%s", emitter->section->may_fault ? "GLOBAL long *fault, " : "",
        emitter->section->shared_bytes ? "LOCAL long *scratch, " : "",
        ot_kernel_type_name(loops->index_type),
        emitter->target->dialect == DIALECT_OPENCL ? "#pragma OPENCL FP_CONTRACT OFF\n" : "");
}

bool ot_emit_function(const struct target *target, const struct loops *loops,
                      struct section *section)
{
    struct emitter emitter = {.target = target, .loops = loops, .section = section};
    struct text function = {0};
    emitter.names = ot_alloc_zeroed(loops->instructions.count, sizeof *emitter.names);
    if (emitter.names && ARRAY_RESERVE(emitter.code.bytes, USUAL_CODE_BYTES)) {
        emit_block(&emitter, 0, 4);
        emit_signature(&emitter, &function);
        ot_text_printf(&function, "%s}\n", ot_text_string(&emitter.code));
        function.failed |= emitter.code.failed;
        section->source = ot_text_take(&function);
    }
    ot_text_release(&emitter.code);
    ot_free(emitter.names);
    return section->source;
}
