#include "emit/user_source.h"

#include "kernel/token.h"

/* CUDA C gives a pointer no address space. A parameter x[] is a pointer, and so is (*x)[4]. */
static bool qualifies_pointer(struct token token, bool in_brackets)
{
    while (token.kind == TOKEN_WORD)
        token = ot_token_after(token);
    return in_brackets || ot_token_is(ot_token_is(token, "(") ? ot_token_after(token) : token, "*");
}

/* OpenCL C's char is signed. CUDA C's is as the host's, which on Arm is unsigned. */
static bool is_plain_char(struct token before, struct token token)
{
    return ot_token_is(token, "char") && !ot_token_is_among(before, "signed unsigned") &&
           !ot_token_is_among(ot_token_after(token), "signed unsigned");
}

/* Null if the token stays. A function's own constants cannot be in CUDA's constant memory. */
static const char *translation_of(struct token before, struct token token, bool in_brackets,
                                  bool in_braces)
{
    if (is_plain_char(before, token))
        return "signed char";
    if (ot_token_is_among(token, "kernel __kernel"))
        return "__global__";
    if (ot_token_is_among(token, "global __global private __private"))
        return "";
    if (ot_token_is_among(token, "local __local"))
        return qualifies_pointer(token, in_brackets) ? "" : "__shared__";
    if (ot_token_is_among(token, "constant __constant"))
        return in_braces || qualifies_pointer(token, in_brackets) ? "" : "__constant__";
    return ot_token_is(token, "restrict") ? "__restrict__" : NULL;
}

static bool starts_helper_function(struct token token)
{
    for (; token.kind != TOKEN_END; token = ot_code_after(token)) {
        if (ot_token_is_among(token, "kernel __kernel typedef = ; { ["))
            return false;
        if (ot_token_is(token, "("))
            return true;
        if (ot_token_is(token, "__attribute__"))
            token = ot_closing_bracket(ot_code_after(token));
    }
    return false;
}

char *ot_portable_to_cuda(const char *source)
{
    struct text out = {0};
    const char *copied = source;
    int depth = 0, brackets = 0;
    bool starts_declaration = true;
    for (struct token before = {0}, token = ot_first_token(source); token.kind != TOKEN_END;
         before = token, token = ot_token_after(token)) {
        ot_text_append(&out, copied, (size_t)(token.start - copied));
        copied = token.start;
        if (!token.in_directive) {
            if (starts_declaration && starts_helper_function(token))
                ot_text_add(&out, "__device__ ");
            depth += ot_token_is(token, "{") - ot_token_is(token, "}");
            brackets += ot_token_is(token, "(") - ot_token_is(token, ")");
            starts_declaration = depth == 0 && ot_token_is_among(token, "; }");
        }
        const char *translation =
            translation_of(before, token, brackets > 0 && !token.in_directive, depth > 0);
        if (translation) {
            ot_text_add(&out, translation);
            copied = token.end;
        }
    }
    ot_text_add(&out, copied);
    return ot_text_take(&out);
}
