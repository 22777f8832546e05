#include "emit/user_rows.h"

#include <string.h>

enum { MAX_BOUNDS = 4, BOUND_DISTANCE = 6 };

static bool starts_with(struct token token, const char *start)
{
    return token.kind == TOKEN_WORD && strncmp(token.start, start, strlen(start)) == 0;
}

/* Local and constant variables must stand in the kernel's outermost block. */
static bool needs_real_items(struct token token)
{
    return ot_token_is_among(token, "local __local constant __constant include get_num_groups "
                                    "get_global_linear_id") ||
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

/* The variable in `x = get_global_id(0)`, which may have a cast. */
static struct token find_x(struct token brace, const char *end)
{
    struct token assigned = {0};
    for (struct token token = brace; token.start < end; token = ot_code_after(token)) {
        if (ot_token_is(ot_code_after(token), "="))
            assigned = token;
        if (ot_token_is(token, "get_global_id") &&
            ot_token_is(ot_code_after(ot_code_after(token)), "0"))
            return assigned;
    }
    return (struct token){0};
}

static bool is_same_word(struct token a, struct token b)
{
    return a.kind == TOKEN_WORD && a.end - a.start == b.end - b.start &&
           memcmp(a.start, b.start, (size_t)(a.end - a.start)) == 0;
}

/* Whether the name seems to bound x, as in `x + 1 < n` or `min(x + 1, n - 1)`. A wrong guess costs
 * only speed. */
static bool bounds_x(const char *name, struct token brace)
{
    const char *end = ot_closing_bracket(brace).start;
    struct token x = find_x(brace, end);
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

/* Prints each bound between two texts, and counts them. */
static int list_bounds(const struct signature *signature, struct token brace, const char *before,
                       const char *after, struct text *out)
{
    int count = 0;
    for (uint32_t i = 0; i < signature->sizes.count && count < MAX_BOUNDS; i++) {
        const struct named_size *size = &signature->sizes.items[i];
        if (bounds_x(size->name.string, brace) && ++count)
            ot_text_printf(out, "%sot_values.size%u_%d%s", before, size->parameter, size->axis,
                           after);
    }
    for (uint32_t i = 0; i < signature->parameters.count && count < MAX_BOUNDS; i++) {
        const struct kernel_parameter *parameter = &signature->parameters.items[i];
        if (parameter->role == ROLE_SCALAR && dtype_is_integer(parameter->dtype) &&
            bounds_x(parameter->name.string, brace) && ++count)
            ot_text_printf(out, "%sot_values.value%u%s", before, i, after);
    }
    return count;
}

/* The loop over x counts in an int, which suits a body that does so and one that does not. The
 * first of two parts is the interior, and the second is what that leaves at both ends. */
void ot_open_rows(const struct signature *signature, struct token brace, struct text *out)
{
    ot_text_printf(
        out,
        "const long ot_width = ((ot_values.grid0 - 1) / (long)get_num_groups(0) / %d + 1) * %d;"
        " const long ot_height = (ot_values.grid1 - 1) / (long)get_num_groups(1) + 1;"
        " const long ot_left = get_group_id(0) * ot_width,"
        " ot_top = get_group_id(1) * ot_height;"
        " const int ot_begin = min(ot_left, ot_values.grid0),"
        " ot_end = min(ot_left + ot_width, ot_values.grid0);"
        " const size_t ot_bottom = min(ot_top + ot_height, ot_values.grid1);"
        " int ot_low = ot_begin, ot_high = ot_end;",
        ROW_GRAIN, ROW_GRAIN);
    int bounds = list_bounds(signature, brace, " ot_high = min((long)ot_high, max((long)",
                             ", 1L) - 1);", out);
    if (bounds)
        ot_text_add(out, " ot_low = min(max(ot_low, 1), ot_end); ot_high = max(ot_high, ot_low);");
    ot_text_printf(out,
                   " for (size_t ot_y = ot_top; ot_y < ot_bottom; ot_y++)"
                   " _Pragma(\"unroll\") for (int ot_part = 0; ot_part < %d; ot_part++) {"
                   " const int ot_stop = ot_part ? ot_end - (ot_high - ot_low) : ot_high;"
                   " for (int ot_i = ot_part ? ot_begin : ot_low; ot_i < ot_stop; ot_i++) {"
                   " const int ot_x = ot_part && ot_i >= ot_low ? ot_i + (ot_high - ot_low) : ot_i;"
                   " if (!ot_part) {",
                   bounds ? 2 : 1);
    list_bounds(signature, brace, " OT_INSIDE(ot_x, ", ")", out);
    list_bounds(signature, brace, " OT_INSIDE((long)ot_x, ", ")", out);
    ot_text_add(out, " } { ");
}
