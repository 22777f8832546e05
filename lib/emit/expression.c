/* Prints values. */
#include "emit/emitter.h"
#include "emit/types.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

void ot_emit_use(struct emitter *emitter, struct snippet_use use)
{
    emitter->helper = use;
    emitter->code.failed |= !ot_snippet_list_add(&emitter->section->helpers, &use);
}

void ot_emit_helper(struct emitter *emitter, const char *name, const char *type, int lanes)
{
    ot_emit_use(emitter, (struct snippet_use){.name = name, .type = type, .lanes = lanes});
}

/* Names and signs are most of a kernel's text, and planning would wait for their formatting. */
static inline void put(struct text *code, char character)
{
    if (code->bytes.count + 1 >= code->bytes.capacity) {
        ot_text_append(code, &character, 1);
        return;
    }
    code->bytes.items[code->bytes.count++] = character;
    code->bytes.items[code->bytes.count] = '\0';
}

static void put_number(struct text *code, uint32_t number)
{
    if (number >= 10)
        put_number(code, number / 10);
    put(code, (char)('0' + number % 10));
}

static void emit_name(struct emitter *emitter, loop_ref at)
{
    put(&emitter->code, operation_at(emitter->loops, at)->op == LOOP_FOR ? 'i' : 't');
    put_number(&emitter->code, emitter->names[at] - 1);
}

void ot_emit_operand(struct emitter *emitter, loop_ref at)
{
    const struct operation *is = operation_at(emitter->loops, at);
    bool is_word = is->op >= LOOP_CONSTANT && is->op <= LOOP_THREAD;
    if (emitter->names[at]) {
        emit_name(emitter, at);
    } else if (is_word) {
        ot_emit_expression(emitter, at);
    } else {
        put(&emitter->code, '(');
        ot_emit_expression(emitter, at);
        put(&emitter->code, ')');
    }
}

static void emit_with_lanes(struct emitter *emitter, loop_ref at, int lanes)
{
    const struct operation *is = operation_at(emitter->loops, at);
    bool is_spread = is->lanes == 1 && is_vector(emitter, lanes);
    if (is_spread)
        ot_text_printf(&emitter->code, "(%s%d)", ot_kernel_type_name(is->type), lanes);
    ot_emit_operand(emitter, at);
    if (is_array(emitter, is))
        ot_text_add(&emitter->code, "[l]");
}

void ot_emit(struct emitter *emitter, loop_ref at, const char *pattern)
{
    const struct operation *is = operation_at(emitter->loops, at);
    struct text *code = &emitter->code;
    for (;; pattern += 2) {
        while (*pattern && *pattern != '$' && *pattern != '@')
            put(code, *pattern++);
        if (!*pattern)
            return;
        char what = pattern[1];
        if (*pattern == '@')
            ot_emit_operand(emitter, is->operands[what - '0']);
        else if (what <= '9')
            emit_with_lanes(emitter, is->operands[what - '0'], is->lanes);
        else if (what == 'R')
            emit_name(emitter, at);
        else if (what == 'H')
            ot_snippet_name(&emitter->helper, code);
        else if (what == 'T' || what == 'E')
            ot_text_add(code, ot_kernel_type_name(is->type));
        if (what == 'L' || ((what == 'T' || what == 'N') && is_vector(emitter, is->lanes)))
            put_number(code, is->lanes);
    }
}

static void emit_constant(struct text *code, const struct operation *is)
{
    double real = is->constant.real;
    int64_t whole = is->type == OPTRACE_BOOL ? -is->constant.whole : is->constant.whole;
    const char *type = ot_kernel_type_name(is->type), *suffix = is->type == OPTRACE_F32 ? "f" : "";
    if (!dtype_is_float(is->type) && (is->is_index || is->type == OPTRACE_BOOL))
        ot_text_printf(code, whole < 0 ? "(%" PRId64 ")" : "%" PRId64, whole);
    else if (!dtype_is_float(is->type) && whole == INT64_MIN)
        ot_text_printf(code, "(%" PRId64 " - 1)", INT64_MIN + 1);
    else if (!dtype_is_float(is->type))
        ot_text_printf(code, "(%s)%" PRId64, type, whole);
    else if (!isfinite(real))
        ot_text_printf(code, "(%s)(%sINFINITY)", type,
                       isnan(real) ? "INFINITY - "
                       : real < 0  ? "-"
                                   : "");
    else if (!signbit(real) && real < 1e6 && real == (int)real)
        ot_text_printf(code, "%d.0%s", (int)real, suffix);
    else
        ot_text_printf(code, "(%#.*g%s)", *suffix ? 9 : 17, real, suffix);
}

/* Mesa 22.3 narrows a signed comparison of a sign-extended int with a constant, and takes INT_MIN
 * for 2^31 as it does so. It sees no sign extension in the first of these forms, which also serves
 * the comparisons that it makes itself to divide or to select. It sees no signed comparison in the
 * second, which also serves the indices that C widens implicitly. */
#define WIDENED(an_int) "(convert_long$N(as_uint$N(" an_int ") ^ 0x80000000u) - 0x80000000L)"
#define ORDERED(a_long) "(as_ulong$N((long$N)" a_long ") ^ 1ul << 63)"

static void emit_coding(struct emitter *emitter, loop_ref at, optrace_dtype dtype, bool encodes)
{
    static const char *const names[2][DTYPE_COUNT] = {DTYPE_DECODERS, DTYPE_ENCODERS};
    static const char *const in_cuda[2][DTYPE_COUNT] = {DTYPE_CUDA_DECODERS, DTYPE_CUDA_ENCODERS};
    int lanes = operation_at(emitter->loops, at)->lanes;
    const char *file = emitter->target->dialect == DIALECT_CUDA ? in_cuda[encodes][dtype] : NULL;
    /* PoCL decodes a vector of f16 in hardware, but a lone one by a long routine. */
    bool spreads = lanes == 1 && !encodes && emitter->target->loops == LOOPS_CPU &&
                   emitter->target->dialect == DIALECT_OPENCL;
    lanes = spreads ? 8 : lanes;
    ot_emit_use(emitter, (struct snippet_use){.name = names[encodes][dtype],
                                              .file = file,
                                              .lanes = is_vector(emitter, lanes) ? lanes : 1});
    ot_emit(emitter, at, spreads ? "$H((ushort8)$0).s0" : "$H($0)");
}

static void emit_cast(struct emitter *emitter, loop_ref at)
{
    const struct operation *is = operation_at(emitter->loops, at);
    optrace_dtype from = operation_at(emitter->loops, is->operands[0])->type;
    bool has_vectors = is_vector(emitter, is->lanes), is_bool = from == OPTRACE_BOOL;
    if (dtype_is_encoded(from)) {
        emit_coding(emitter, at, from, false);
    } else if (dtype_is_encoded(is->type)) {
        emit_coding(emitter, at, is->type, true);
    } else if (is->type == OPTRACE_I64 && (from == OPTRACE_I32 || is_bool) &&
               emitter->target->miscompares_widened_ints) {
        ot_emit(emitter, at, is_bool ? WIDENED("$0 & 1") : WIDENED("$0"));
    } else if (has_vectors) {
        ot_emit(emitter, at, is_bool ? "CONVERT($0 & 1, $T)" : "CONVERT($0, $T)");
    } else {
        ot_emit(emitter, at, is_bool ? "($T)($0 & 1)" : "($T)$0");
    }
}

/* Ours where we have one, and else the driver's. */
static void choose_function(struct emitter *emitter, const struct operation *is)
{
    struct snippet_use use = {.name =
                                  is->code == PRIMITIVE_REM ? "fmod" : ot_primitives[is->code].name,
                              .lanes = is_vector(emitter, is->lanes) ? is->lanes : 1};
    bool is_ours = true, takes_short_cuts = false;
    switch (is->code) {
    case PRIMITIVE_EXP:
    case PRIMITIVE_LOG:
    case PRIMITIVE_ERF:
    case PRIMITIVE_TANH:
        /* A CPU driver's own are slower; a GPU's use its hardware. */
        is_ours = is->type == OPTRACE_F32 && emitter->target->is_cpu;
        break;
    case PRIMITIVE_REM:
        is_ours = is->type == OPTRACE_F64 && use.lanes > 1;
        break;
    case PRIMITIVE_POW:
    case PRIMITIVE_IPOW:
    case PRIMITIVE_MAD:
        use.type = ot_kernel_type_name(is->type);
        takes_short_cuts = is->code == PRIMITIVE_POW && use.lanes > 1;
        break;
    default:
        is_ours = is->code == PRIMITIVE_THREEFRY;
    }
    if (takes_short_cuts)
        ot_emit_helper(emitter, "all_lanes", NULL, use.lanes);
    if (is_ours)
        ot_emit_use(emitter, use);
    if (is_ours)
        ot_snippet_name(&use, &emitter->code);
    else
        ot_text_add(&emitter->code, use.name);
}

/* A lone angle is put in a vector too, because a driver's scalar functions round differently. */
static void emit_angle_function(struct emitter *emitter, loop_ref at)
{
    const struct operation *is = operation_at(emitter->loops, at);
    struct snippet_use use = {.name = ot_primitives[is->code].name,
                              .file = "angle",
                              .type = "float",
                              .lanes = is->lanes > 1 ? is->lanes : 4};
    ot_emit_helper(emitter, "all_lanes", NULL, use.lanes);
    ot_emit_use(emitter, use);
    ot_emit(emitter, at, is->lanes > 1 ? "$H($0)" : "$H((float4)$0).s0");
}

static void emit_binary(struct emitter *emitter, loop_ref at, const char *left, const char *symbol,
                        const char *right)
{
    ot_emit(emitter, at, left);
    put(&emitter->code, ' ');
    ot_emit(emitter, at, symbol);
    put(&emitter->code, ' ');
    ot_emit(emitter, at, right);
}

static void emit_comparison(struct emitter *emitter, loop_ref at, const char *symbol)
{
    const struct operation *is = operation_at(emitter->loops, at);
    optrace_dtype type = operation_at(emitter->loops, is->operands[0])->type;
    bool has_vectors = is_vector(emitter, is->lanes);
    bool converts = has_vectors && dtype_bytes(type) != 4 && type != OPTRACE_BOOL;
    bool is_signless = is->code <= PRIMITIVE_LE && type == OPTRACE_I64 &&
                       emitter->target->miscompares_widened_ints;
    ot_emit(emitter, at, converts ? "CONVERT(" : has_vectors ? "" : "-(");
    emit_binary(emitter, at, is_signless ? ORDERED("$0") : "$0", symbol,
                is_signless ? ORDERED("$1") : "$1");
    ot_emit(emitter, at, converts ? ", $T)" : has_vectors ? "" : ")");
}

/* A vector condition must be as wide as what it chooses between. */
static const char *select_pattern(const struct emitter *emitter, const struct operation *is)
{
    const struct operation *condition = operation_at(emitter->loops, is->operands[0]);
    /* On llvmpipe, LLVM 15 crashes where C would widen two signed bytes to choose between them. */
    if (is->type == OPTRACE_I8 && !is_vector(emitter, is->lanes) &&
        emitter->target->miscompares_widened_ints)
        return "(char)($0 ? (uchar)$1 : (uchar)$2)";
    if (condition->lanes == 1)
        return condition->op == LOOP_LIKELY ? "LIKELY(@0) ? $1 : $2" : "@0 ? $1 : $2";
    if (!is_vector(emitter, is->lanes) || dtype_bytes(is->type) == 4 || is->type == OPTRACE_BOOL)
        return "$0 ? $1 : $2";
    if (dtype_bytes(is->type) == 1)
        return "CONVERT($0, char$N) ? $1 : $2";
    if (dtype_bytes(is->type) == 2)
        return "CONVERT($0, short$N) ? $1 : $2";
    return emitter->target->miscompares_widened_ints ? WIDENED("$0") " ? $1 : $2"
                                                     : "CONVERT($0, long$N) ? $1 : $2";
}

static void emit_apply(struct emitter *emitter, loop_ref at)
{
    static const char *const symbols[PRIMITIVE_COUNT] = {
        [PRIMITIVE_ADD] = "+", [PRIMITIVE_SUB] = "-", [PRIMITIVE_MUL] = "*",
        [PRIMITIVE_DIV] = "/", [PRIMITIVE_REM] = "%", [PRIMITIVE_NEG] = "-",
        [PRIMITIVE_LT] = "<",  [PRIMITIVE_LE] = "<=", [PRIMITIVE_EQ] = "==",
        [PRIMITIVE_NE] = "!=", [PRIMITIVE_AND] = "&", [PRIMITIVE_OR] = "|",
        [PRIMITIVE_XOR] = "^", [PRIMITIVE_NOT] = "~", [PRIMITIVE_SHL] = "<<",
        [PRIMITIVE_SHR] = ">>"};
    static const char *const arguments[] = {"($0)", "($0, $1)", "($0, $1, $2)"};
    const struct operation *is = operation_at(emitter->loops, at);
    const char *symbol = symbols[is->code];
    bool is_float = dtype_is_float(is->type), has_vectors = is_vector(emitter, is->lanes);
    /* Signed overflow is undefined for scalars. */
    bool wraps =
        !is_float && !is->is_index && !has_vectors && dtype_bytes(is->type) >= 4 &&
        (is->code <= PRIMITIVE_MUL || is->code == PRIMITIVE_NEG || is->code == PRIMITIVE_SHL);
    if (is->code == PRIMITIVE_SELECT) {
        ot_emit(emitter, at, select_pattern(emitter, is));
    } else if (is->code >= PRIMITIVE_LT && is->code <= PRIMITIVE_NE) {
        emit_comparison(emitter, at, symbol);
    } else if (is_float && is->code <= PRIMITIVE_MUL && emitter->target->dialect == DIALECT_CUDA) {
        /* NVRTC merges a product into any sum that it can, but never these. */
        ot_text_printf(&emitter->code, "__%c%s_rn", *ot_kernel_type_name(is->type),
                       ot_primitives[is->code].name);
        ot_emit(emitter, at, arguments[1]);
    } else if (is->code == PRIMITIVE_DIV && is->type == OPTRACE_F32 && has_vectors &&
               operation_at(emitter->loops, is->operands[1])->lanes == 1) {
        ot_emit_helper(emitter, "divide", NULL, is->lanes);
        ot_emit(emitter, at, "$H($0, @1)");
    } else if (is->code == PRIMITIVE_REM && is->type == OPTRACE_I64 && has_vectors &&
               operation_at(emitter->loops, is->operands[1])->lanes == 1) {
        ot_emit_helper(emitter, "all_lanes", NULL, is->lanes);
        ot_emit_helper(emitter, "wrap", NULL, is->lanes);
        ot_emit(emitter, at, "$H($0, @1)");
    } else if ((is->code == PRIMITIVE_SIN || is->code == PRIMITIVE_COS ||
                is->code == PRIMITIVE_TAN) &&
               is->type == OPTRACE_F32 && emitter->target->loops == LOOPS_CPU) {
        emit_angle_function(emitter, at);
    } else if (!symbol || (is->code == PRIMITIVE_REM && is_float)) {
        choose_function(emitter, is);
        ot_emit(emitter, at, arguments[is->operand_count - 1]);
    } else if (is->operand_count == 1) {
        ot_text_add(&emitter->code, symbol);
        ot_emit(emitter, at, wraps ? "(u$T)$0" : "$0");
    } else {
        emit_binary(emitter, at, wraps ? "(u$T)$0" : "$0", symbol, "$1");
    }
}

static const char *load_pattern(struct emitter *emitter, const struct operation *is)
{
    const char *type = ot_kernel_type_name(is->type);
    if (is->op == LOOP_LOAD && is->lanes == 1)
        return "*@0";
    if (is->op != LOOP_LOAD && !is_vector(emitter, is->lanes))
        return is->op == LOOP_GATHER ? "@0[$2 ? $1 : 0]" : "$1 ? @0[l] : 0";
    if (is->op == LOOP_GATHER) {
        ot_emit_helper(emitter, "gather", type, is->lanes);
        return "$H(@0, $1, $2)";
    }
    if (is->op == LOOP_LOAD && is_constant(emitter->loops, is->operands[1], 1) &&
        is_constant(emitter->loops, is->operands[2], is->lanes))
        return "LOAD($E, $L, @0)";
    ot_emit_helper(emitter, "load_masked", type, is->lanes);
    if (is->op == LOOP_MASKED_LOAD)
        return "$H(@0, $1)";
    ot_emit_helper(emitter, "load_lanes", type, is->lanes);
    return "$H(@0, @1, @2)";
}

static const char *pattern_of(struct emitter *emitter, const struct operation *is)
{
    bool has_vectors = is_vector(emitter, is->lanes);
    switch (is->op) {
    case LOOP_GROUP:
        return "group";
    case LOOP_THREAD:
        return "THREAD";
    case LOOP_MIN:
        return "min(($T)$0, ($T)$1)";
    case LOOP_MAX:
        return "max(($T)$0, ($T)$1)";
    case LOOP_RAMP:
        return has_vectors ? "$0 + CONVERT(ot_lane_index$N, $T) * $1" : "(ulong)@0 + (ulong)@1 * l";
    case LOOP_LANE_MASK:
        return has_vectors ? "ot_lane_index$N < (int)@0" : "-(l < @0)";
    case LOOP_HALF:
        if (emitter->target->loops == LOOPS_CPU)
            return is->code ? "@0.hi" : "@0.lo";
        return is->lanes > 1 ? (is->code ? "@0[l + $L]" : "@0[l]") : is->code ? "@0[1]" : "@0[0]";
    case LOOP_ADDRESS:
        return "@0 + @1";
    case LOOP_LOAD:
    case LOOP_MASKED_LOAD:
    case LOOP_GATHER:
        return load_pattern(emitter, is);
    default: /* A variable's first or present value, or a likely condition. */
        return "$0";
    }
}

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
    {"transpose4", ROUTINE_TRANSPOSE_PANEL, 1},
};

void ot_emit_routine(struct emitter *emitter, loop_ref at)
{
    const struct operation *is = operation_at(emitter->loops, at);
    const char *type = ot_kernel_type_name(operation_at(emitter->loops, is->operands[0])->type);
    if (is->code == ROUTINE_RADIX_SORT) { /* These two have one type only. */
        ot_emit_helper(emitter, "all_lanes", NULL, is->lanes);
        ot_emit_helper(emitter, "sort_items", NULL, 1);
    }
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

void ot_emit_expression(struct emitter *emitter, loop_ref at)
{
    const struct operation *is = operation_at(emitter->loops, at);
    if (is->op == LOOP_CONSTANT) {
        emit_constant(&emitter->code, is);
    } else if (is->op == LOOP_PARAMETER) {
        ot_text_printf(&emitter->code, "%c%u",
                       "posn"[emitter->loops->parameters.items[is->code].kind], is -> code);
    } else if (is->op == LOOP_APPLY) {
        emit_apply(emitter, at);
    } else if (is->op == LOOP_CAST) {
        emit_cast(emitter, at);
    } else if (is->op == LOOP_LANE_COUNT || is->op == LOOP_MISALIGNMENT) {
        ot_emit(emitter, at,
                is->op == LOOP_LANE_COUNT ? "min(($T)(@1 - @0), ($T)"
                                          : "($T)(-(size_t)@0 / sizeof *@0 % ");
        ot_text_printf(&emitter->code, "%u)", is->code);
    } else if (is->op == LOOP_SWIZZLE) {
        ot_emit(emitter, at, "($0).s");
        for (int lane = 0; lane < is->lanes; lane++)
            put(&emitter->code, "0123456789abcdef"[(uint64_t)is->constant.whole >> 4 * lane & 15]);
    } else if (is->op == LOOP_CALL) {
        ot_emit_routine(emitter, at);
    } else {
        ot_emit(emitter, at, pattern_of(emitter, is));
    }
}
