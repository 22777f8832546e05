#include "emit/user_rows.h"

#include <string.h>

enum { MAX_BOUNDS = 4, BOUND_DISTANCE = 6 };

/* The source may make macros of min and max, and so does a strided parameter of such a name. */
const char ot_rows_prelude[] =
    "static inline long ot_min(long a, long b) { return a < b ? a : b; }\n"
    "static inline long ot_max(long a, long b) { return a > b ? a : b; }\n"
    "static inline size_t ot_along(uint axis, long x, long y, long z)\n"
    "{ return axis == 0 ? x : axis == 1 ? y : axis == 2 ? z : 0; }\n"
    "#define get_global_id(axis) ot_along(axis, ot_x, ot_y, ot_z)\n"
    "#define OT_SKIP_ENDS(x, n) ot_low = ot_min(ot_max(ot_low, 1), ot_end); "
    "ot_high = ot_min(ot_high, ot_max(n, 1) - 1);\n"
    "#define OT_SKIP_FACE(y, n) if (y <= 0 || y >= ot_max(n, 1) - 1) ot_high = 0;\n"
    "#if defined __clang__ && (defined __x86_64__ || defined __aarch64__)\n"
    "#define OT_INSIDE(x, n) __builtin_assume(x > 0); __builtin_assume(x - 1 >= 0); "
    "__builtin_assume(x + 1 < n); __builtin_assume(x < n - 1); __builtin_assume(x + 1 <= n - 1);\n"
    "#else\n"
    "#define OT_INSIDE(x, n)\n"
    "#endif\n";

static bool starts_with(struct token token, const char *start)
{
    return token.kind == TOKEN_WORD && strncmp(token.start, start, strlen(start)) == 0;
}

/* Local and constant variables must stand in the kernel's outermost block. */
static bool needs_real_items(struct token token)
{
    return ot_token_is_among(token, "local __local constant __constant include get_num_groups "
                                    "get_global_linear_id get_work_dim") ||
           starts_with(token, "get_local_") || starts_with(token, "get_group_") ||
           starts_with(token, "get_enqueued_") || starts_with(token, "get_sub_group") ||
           starts_with(token, "sub_group_") || starts_with(token, "work_group_") ||
           starts_with(token, "intel_");
}

bool ot_suits_rows(const struct user_kernel *kernel)
{
    const char *source = kernel->sources[DIALECT_OPENCL], *body_end = source;
    if (!source || signature_has_group(&kernel->signature))
        return false;
    for (struct token token = ot_first_token(source); token.kind != TOKEN_END;
         token = ot_token_after(token)) {
        bool in_body = token.start < body_end;
        if (!in_body && !token.in_directive && ot_token_is(token, kernel->signature.name.string)) {
            struct token brace = ot_code_after(ot_closing_bracket(ot_code_after(token)));
            body_end = ot_token_is(brace, "{") ? ot_closing_bracket(brace).end : body_end;
        }
        /* A macro could hide any of these, and a condition could unbalance the body's braces. */
        bool is_hidden =
            token.in_directive && (ot_token_is_among(token, "return get_global_id { }") ||
                                   (in_body && ot_token_is_among(token, "if ifdef ifndef")));
        if (needs_real_items(token) || is_hidden ||
            (in_body ? ot_token_is(token, "return") && !ot_token_is(ot_code_after(token), ";")
                     : ot_token_is(token, "get_global_id")))
            return false;
    }
    return true;
}

/* The variable in `int x = get_global_id(0)`, and the type that its tests are made in. */
struct coordinate {
    struct token name;
    const char *type;
};

static struct coordinate find_coordinate(struct token brace, int axis)
{
    const char *end = ot_closing_bracket(brace).start, number[] = {(char)('0' + axis), '\0'};
    struct coordinate latest = {.type = "long"};
    for (struct token token = brace; token.start < end; token = ot_code_after(token)) {
        if (ot_token_is_among(token, "int ;"))
            latest.type = token.kind == TOKEN_WORD ? "int" : "long";
        if (ot_token_is(ot_code_after(token), "="))
            latest.name = token;
        if (ot_token_is(token, "get_global_id") &&
            ot_token_is(ot_code_after(ot_code_after(token)), number))
            return latest;
    }
    return (struct coordinate){.type = "long"};
}

static bool is_same_word(struct token a, struct token b)
{
    return a.kind == TOKEN_WORD && a.end - a.start == b.end - b.start &&
           memcmp(a.start, b.start, (size_t)(a.end - a.start)) == 0;
}

/* Whether the name seems to bound x, as in `x + 1 < n` or `min(x + 1, n - 1)`. A wrong guess costs
 * only speed. */
static bool is_bound(const char *name, struct token x, struct token brace)
{
    const char *end = ot_closing_bracket(brace).start;
    for (struct token token = brace; x.kind && token.start < end; token = ot_code_after(token)) {
        struct token later = ot_code_after(token);
        for (int k = 0; k < BOUND_DISTANCE && is_same_word(token, x) &&
                        !ot_token_is_among(later, "; ) ] ? * & |");
             k++, later = ot_code_after(later))
            if (ot_token_is(later, name) && !ot_token_is(ot_code_after(later), "*"))
                return true;
    }
    return false;
}

/* Prints `macro(variable, bound)` for each bound of the coordinate along an axis. */
static bool apply_to_bounds(const struct signature *signature, struct token brace, int axis,
                            const char *macro, struct text *out)
{
    struct coordinate own = find_coordinate(brace, axis);
    int count = 0;
    for (uint32_t i = 0; i < signature->sizes.count && count < MAX_BOUNDS; i++) {
        const struct named_size *size = &signature->sizes.items[i];
        if (is_bound(size->name.string, own.name, brace) && ++count)
            ot_text_printf(out, " %s((%s)ot_%c, ot_values.size%u_%d)", macro, own.type, "xyz"[axis],
                           size -> parameter, size -> axis);
    }
    for (uint32_t i = 0; i < signature->parameters.count && count < MAX_BOUNDS; i++) {
        const struct kernel_parameter *parameter = &signature->parameters.items[i];
        if (parameter->role == ROLE_SCALAR && dtype_is_integer(parameter->dtype) &&
            is_bound(parameter->name.string, own.name, brace) && ++count)
            ot_text_printf(out, " %s((%s)ot_%c, ot_values.value%u)", macro, own.type, "xyz"[axis],
                           i);
    }
    return count;
}

/* The first of two parts is a row's interior, and the second is what that leaves on its two sides.
 */
void ot_open_rows(const struct signature *signature, struct token brace, struct text *out)
{
    ot_text_printf(
        out,
        "const long ot_width = ((ot_values.grid0 - 1) / (long)get_num_groups(0) / %d + 1) * %d,"
        " ot_height = (ot_values.grid1 - 1) / (long)get_num_groups(1) + 1,"
        " ot_begin = ot_min((long)get_group_id(0) * ot_width, ot_values.grid0),"
        " ot_end = ot_min(ot_begin + ot_width, ot_values.grid0),"
        " ot_top = get_group_id(1) * ot_height, ot_z = get_group_id(2);"
        " for (long ot_y = ot_top; ot_y < ot_min(ot_top + ot_height, ot_values.grid1);"
        " ot_y++) {"
        " long ot_low = ot_begin, ot_high = ot_end;",
        ROW_GRAIN, ROW_GRAIN);
    bool has_sides = false;
    for (int axis = 0; axis < GRID_AXES; axis++)
        has_sides |=
            apply_to_bounds(signature, brace, axis, axis ? "OT_SKIP_FACE" : "OT_SKIP_ENDS", out);
    const char *type = find_coordinate(brace, 0).type;
    ot_text_printf(out,
                   " ot_high = ot_max(ot_high, ot_low);"
                   " _Pragma(\"unroll\") for (int ot_part = 0; ot_part < %d; ot_part++)"
                   " _Pragma(\"nounroll\") for (int ot_side = 0; ot_side <= ot_part; ot_side++) {"
                   " const %s ot_first = ot_side ? ot_high : ot_part ? ot_begin : ot_low,"
                   " ot_stop = ot_side ? ot_end : ot_part ? ot_low : ot_high;"
                   " for (%s ot_x = ot_first; ot_x < ot_stop; ot_x++) { if (!ot_part) {",
                   has_sides ? 2 : 1, type, type);
    for (int axis = 0; axis < GRID_AXES; axis++)
        apply_to_bounds(signature, brace, axis, "OT_INSIDE", out);
    ot_text_add(out, " } { ");
}
