/* The scalar op handler that prints. It expects the guarding handler in front of it. */
#include "codegen/printer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Operands and the starts of definitions are most of a kernel's text, so they have no format.
 * These give the end of what they write. */
static inline char *put_word(char *at, const char *word)
{
    while (*word)
        *at++ = *word++;
    return at;
}

static inline char *put_number(char *at, uint32_t number)
{
    char *end = at + 1;
    for (uint32_t rest = number; rest >= 10; rest /= 10)
        end++;
    for (char *digit = end; digit > at; number /= 10)
        *--digit = (char)('0' + number % 10);
    return end;
}

static inline char *put_type(char *at, const struct printer *printer, optrace_dtype type, int lanes)
{
    at = put_word(at, ot_value_type_name(type));
    return prints_vectors(printer, lanes) ? put_number(at, (uint32_t)lanes) : at;
}

struct phrase ot_print_type(const struct printer *printer, optrace_dtype type, int lanes)
{
    struct phrase name;
    *put_type(name.string, printer, type, lanes) = '\0';
    return name;
}

struct phrase ot_print_operand(const struct printer *printer, struct scalar value, int lanes)
{
    struct phrase operand;
    char *at = operand.string;
    bool is_spread = value.lanes == 1 && prints_vectors(printer, lanes);
    bool is_array = value.lanes > 1 && !prints_vectors(printer, value.lanes);
    if (is_spread)
        at = put_word(put_type(put_word(at, "("), printer, value.type, lanes), ")(");
    at = put_number(put_word(at, "t"), value.ref);
    *put_word(at, is_spread ? ")" : is_array ? "[l]" : "") = '\0';
    return operand;
}

struct scalar ot_print_value(struct printer *printer, optrace_dtype type, int lanes,
                             const char *format, ...)
{
    struct scalar value = {.type = type, .lanes = lanes, .ref = printer->temporaries++};
    struct text *code = &printer->code;
    char start[MOST_MARGIN + 32];
    memset(start, ' ', MOST_MARGIN);
    char *at = put_type(start + margin_width(printer), printer, type, lanes);
    at = put_number(put_word(at, " t"), value.ref);
    bool is_array = lanes > 1 && !prints_vectors(printer, lanes);
    ot_text_append(code, start, (size_t)(put_word(at, is_array ? "" : " = ") - start));
    if (is_array)
        ot_text_printf(code, "[%d]; EACH(l, %d) t%u[l] = ", lanes, lanes, value.ref);
    va_list arguments;
    va_start(arguments, format);
    ot_text_vprintf(code, format, arguments);
    va_end(arguments);
    ot_text_append(code, ";\n", 2);
    return value;
}

void ot_print_assign(struct printer *printer, struct scalar variable, struct scalar value)
{
    int lanes = variable.lanes;
    bool is_array = lanes > 1 && !prints_vectors(printer, lanes);
    ot_print_line(printer, "%s%s = %s;", is_array ? ot_phrase("EACH(l, %d) ", lanes).string : "",
                  ot_print_operand(printer, variable, lanes).string,
                  ot_print_operand(printer, value, lanes).string);
}

struct scalar ot_print_widened(struct printer *printer, struct scalar value, int lanes)
{
    return ot_print_value(printer, value.type, lanes, "%s",
                          ot_print_operand(printer, value, lanes).string);
}

struct scalar ot_print_lane_numbers(struct printer *printer, optrace_dtype type, int lanes)
{
    if (!prints_vectors(printer, lanes))
        return ot_print_value(printer, type, lanes, lanes > 1 ? "l" : "0");
    struct phrase list = {"0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15"};
    if (lanes < 16)
        list.string[3 * lanes - 2] = '\0';
    return ot_print_value(printer, type, lanes, "(%s)(%s)",
                          ot_print_type(printer, type, lanes).string, list.string);
}

static struct phrase real_literal(optrace_dtype type, double value)
{
    if (isinf(value))
        return ot_phrase(value < 0 ? "-INFINITY" : "INFINITY");
    if (isnan(value))
        return ot_phrase("INFINITY - INFINITY");
    const char *suffix = type == OPTRACE_F32 ? "f" : "";
    if (!signbit(value) && value < 1e6 && value == (int)value)
        return ot_phrase("%d.0%s", (int)value, suffix);
    return ot_phrase("%#.*g%s", *suffix ? 9 : 17, value, suffix);
}

static struct scalar print_constant(struct scalar_handler *handler, optrace_dtype type,
                                    union number value)
{
    struct printer *printer = (struct printer *)handler;
    if (dtype_is_float(type))
        return ot_print_value(printer, type, 1, "%s", real_literal(type, value.real).string);
    if (value.whole == INT64_MIN)
        return ot_print_value(printer, type, 1, "%" PRId64 " - 1", INT64_MIN + 1);
    return ot_print_value(printer, type, 1, "%" PRId64,
                          type == OPTRACE_BOOL ? -value.whole : value.whole);
}

/* Mesa 22.3 narrows a signed comparison of a sign-extended int with a constant, and takes INT_MIN
 * for 2^31 as it does so. It sees no sign extension in the first of these forms, which also serves
 * the comparisons that it makes itself to divide or to select. It sees no signed comparison in the
 * second, which also serves the indices that C widens implicitly. */
static struct scalar widen_without_sign(struct printer *printer, const char *an_int, int lanes)
{
    struct phrase n = prints_vectors(printer, lanes) ? ot_phrase("%d", lanes) : (struct phrase){""};
    return ot_print_value(printer, OPTRACE_I64, lanes,
                          "convert_long%s(as_uint%s(%s) ^ 0x80000000u) - 0x80000000L", n.string,
                          n.string, an_int);
}

static struct phrase ordered_without_sign(const struct printer *printer, const char *a_long,
                                          int lanes)
{
    return ot_phrase("(as_u%s(%s) ^ 1ul << 63)", ot_print_type(printer, OPTRACE_I64, lanes).string,
                     a_long);
}

static struct scalar print_comparison(struct printer *printer, optrace_dtype type, int lanes,
                                      const char *a, const char *symbol, const char *b)
{
    if (!prints_vectors(printer, lanes))
        return ot_print_value(printer, OPTRACE_BOOL, lanes, "-(%s %s %s)", a, symbol, b);
    if (dtype_bytes(type) == 4 || type == OPTRACE_BOOL)
        return ot_print_value(printer, OPTRACE_BOOL, lanes, "%s %s %s", a, symbol, b);
    return ot_print_value(printer, OPTRACE_BOOL, lanes, "CONVERT(%s %s %s, int%d)", a, symbol, b,
                          lanes);
}

struct phrase ot_print_half_helper(struct printer *printer, const char *name, int lanes)
{
    if (prints_vectors(printer, lanes))
        return ot_print_helper(printer, (struct snippet_use){.name = name, .lanes = lanes});
    return ot_phrase("ot_%s", name);
}

static struct scalar print_cast(struct scalar_handler *handler, struct scalar value,
                                optrace_dtype to)
{
    struct printer *printer = (struct printer *)handler;
    int lanes = value.lanes;
    if (to == OPTRACE_F16)
        value = print_cast(handler, value, OPTRACE_F32);
    struct phrase from = ot_print_operand(printer, value, lanes);
    if (to == OPTRACE_F16)
        return ot_print_value(printer, OPTRACE_F32, lanes, "%s(%s(%s))",
                              ot_print_half_helper(printer, "from_half", lanes).string,
                              ot_print_half_helper(printer, "to_half", lanes).string, from.string);
    if (value.type == to)
        return value;
    if (to == OPTRACE_BOOL) {
        struct scalar zero = ot_scalar_literal(handler, value.type, 0);
        return APPLY(handler, NE, value, zero);
    }
    if (value.type == OPTRACE_BOOL)
        from = ot_phrase("(%s & 1)", from.string);
    if (to == OPTRACE_I64 && printer->target->miscompares_widened_ints &&
        (value.type == OPTRACE_I32 || value.type == OPTRACE_BOOL))
        return widen_without_sign(printer, from.string, lanes);
    struct phrase type = ot_print_type(printer, to, lanes);
    if (prints_vectors(printer, lanes))
        return ot_print_value(printer, to, lanes, "CONVERT(%s, %s)", from.string, type.string);
    return ot_print_value(printer, to, lanes, "(%s)%s", type.string, from.string);
}

/* For one that takes a short cut where all its lanes allow it. */
static struct phrase branching_helper(struct printer *printer, struct snippet_use use)
{
    if (use.lanes > 1)
        ot_print_helper(printer, (struct snippet_use){.name = "all_lanes", .lanes = use.lanes});
    return ot_print_helper(printer, use);
}

/* Ours where we have one, and else the driver's. */
static struct phrase helper_for(struct printer *printer, enum primitive primitive,
                                optrace_dtype type, int lanes)
{
    struct snippet_use use = {.name = ot_primitives[primitive].name,
                              .lanes = prints_vectors(printer, lanes) ? lanes : 1};
    switch (primitive) {
    case PRIMITIVE_EXP:
    case PRIMITIVE_LOG:
    case PRIMITIVE_ERF:
    case PRIMITIVE_TANH:
        /* A CPU driver's own are slower; a GPU's use its hardware. */
        if (type == OPTRACE_F32 && printer->target->is_cpu)
            return ot_print_helper(printer, use);
        break;
    case PRIMITIVE_SIN:
    case PRIMITIVE_COS:
    case PRIMITIVE_TAN:
        use.file = "angle";
        use.type = "float";
        if (type == OPTRACE_F32 && use.lanes > 1)
            return branching_helper(printer, use);
        break;
    case PRIMITIVE_REM:
        use.name = "fmod";
        if (type == OPTRACE_F64 && use.lanes > 1)
            return ot_print_helper(printer, use);
        break;
    case PRIMITIVE_POW:
    case PRIMITIVE_IPOW:
        use.type = ot_value_type_name(type);
        return branching_helper(printer, use);
    case PRIMITIVE_THREEFRY:
        return ot_print_helper(printer, use);
    default:
        break;
    }
    return ot_phrase("%s", use.name);
}

static struct scalar print_select(struct printer *printer, optrace_dtype type, int lanes,
                                  struct phrase *operands)
{
    /* A vector condition must be as wide as what it chooses between. */
    bool is_vector = prints_vectors(printer, lanes);
    if (is_vector && dtype_bytes(type) == 8 && printer->target->miscompares_widened_ints)
        operands[0] = ot_print_operand(
            printer, widen_without_sign(printer, operands[0].string, lanes), lanes);
    else if (is_vector && dtype_bytes(type) != 4 && type != OPTRACE_BOOL)
        operands[0] = ot_phrase("CONVERT(%s, %s%d)", operands[0].string,
                                type == OPTRACE_U8 ? "char" : "long", lanes);
    return ot_print_value(printer, type, lanes, "%s ? %s : %s", operands[0].string,
                          operands[1].string, operands[2].string);
}

static bool may_overflow(enum primitive primitive, optrace_dtype type)
{
    return (type == OPTRACE_I32 || type == OPTRACE_I64) &&
           (primitive == PRIMITIVE_ADD || primitive == PRIMITIVE_SUB ||
            primitive == PRIMITIVE_MUL || primitive == PRIMITIVE_NEG || primitive == PRIMITIVE_SHL);
}

static struct scalar print_apply(struct scalar_handler *handler, enum primitive primitive,
                                 const struct scalar *values)
{
    static const char *const symbols[PRIMITIVE_COUNT] = {
        [PRIMITIVE_ADD] = "+", [PRIMITIVE_SUB] = "-", [PRIMITIVE_MUL] = "*",
        [PRIMITIVE_DIV] = "/", [PRIMITIVE_REM] = "%", [PRIMITIVE_NEG] = "-",
        [PRIMITIVE_LT] = "<",  [PRIMITIVE_LE] = "<=", [PRIMITIVE_EQ] = "==",
        [PRIMITIVE_NE] = "!=", [PRIMITIVE_AND] = "&", [PRIMITIVE_OR] = "|",
        [PRIMITIVE_XOR] = "^", [PRIMITIVE_NOT] = "~", [PRIMITIVE_SHL] = "<<",
        [PRIMITIVE_SHR] = ">>"};
    struct printer *printer = (struct printer *)handler;
    optrace_dtype type = ot_primitive_result(primitive, values);
    int arity = ot_primitives[primitive].arity, lanes = 1;
    for (int i = 0; i < arity; i++)
        lanes = values[i].lanes > lanes ? values[i].lanes : lanes;
    struct phrase operands[MAX_OPERANDS];
    operands[0].string[0] = operands[1].string[0] = '\0';
    for (int i = 0; i < arity; i++)
        operands[i] = ot_print_operand(printer, values[i], lanes);
    const char *a = operands[0].string, *b = operands[1].string, *symbol = symbols[primitive];

    if (primitive == PRIMITIVE_SELECT)
        return print_select(printer, type, lanes, operands);
    if (primitive == PRIMITIVE_MAD) {
        struct snippet_use use = {.name = "mad",
                                  .type = ot_value_type_name(type),
                                  .lanes = prints_vectors(printer, lanes) ? lanes : 1};
        return ot_print_value(printer, type, lanes, "%s(%s, %s, %s)",
                              ot_print_helper(printer, use).string, a, b, operands[2].string);
    }
    /* NVRTC merges a product into any sum that it can, but never these. */
    if (printer->target->dialect == DIALECT_CUDA && dtype_is_float(type) &&
        primitive <= PRIMITIVE_MUL)
        return ot_print_value(printer, type, lanes, "__%c%s_rn(%s, %s)", *ot_value_type_name(type),
                              ot_primitives[primitive].name, a, b);
    if ((primitive == PRIMITIVE_LT || primitive == PRIMITIVE_LE) && values[0].type == OPTRACE_I64 &&
        printer->target->miscompares_widened_ints)
        for (int i = 0; i < arity; i++)
            operands[i] = ordered_without_sign(printer, operands[i].string, lanes);
    if (primitive >= PRIMITIVE_LT && primitive <= PRIMITIVE_NE)
        return print_comparison(printer, values[0].type, lanes, a, symbol, b);
    if (primitive == PRIMITIVE_DIV && type == OPTRACE_F32 && prints_vectors(printer, lanes) &&
        values[1].lanes == 1)
        return ot_print_value(
            printer, type, lanes, "%s(%s, t%u)",
            ot_print_helper(printer, (struct snippet_use){.name = "divide", .lanes = lanes}).string,
            a, values[1].ref);
    if (!symbol || (primitive == PRIMITIVE_REM && dtype_is_float(type)))
        return ot_print_value(printer, type, lanes, "%s(%s%s%s)",
                              helper_for(printer, primitive, type, lanes).string, a, *b ? ", " : "",
                              b);
    /* Signed overflow is undefined for scalars. */
    if (may_overflow(primitive, type) && !prints_vectors(printer, lanes))
        operands[0] = ot_phrase("(u%s)%s", ot_value_type_name(type), a);
    if (arity == 1)
        return ot_print_value(printer, type, lanes, "%s%s", symbol, a);
    return ot_print_value(printer, type, lanes, "%s %s %s", a, symbol, b);
}

const struct scalar_handler ot_printing_handler = {print_constant, print_cast, print_apply};
