#include "emit/user_cuda.h"

#include "core/arithmetic.h"
#include "kernel/token.h"

#include <string.h>

enum { SHARED_ALIGNMENT = 16 };

static const struct {
    const char *header, *names;
} implied[] = {{"math.h",
                "INFINITY NAN HUGE_VAL HUGE_VALF M_E M_LOG2E M_LOG10E M_LN2 M_LN10 M_PI M_PI_2 "
                "M_PI_4 M_1_PI M_2_PI M_2_SQRTPI M_SQRT2 M_SQRT1_2"},
               {"float.h", "FLT_MAX FLT_MIN FLT_EPSILON DBL_MAX DBL_MIN DBL_EPSILON"},
               {"limits.h", "INT_MAX INT_MIN UINT_MAX LONG_MAX LONG_MIN LLONG_MAX LLONG_MIN"},
               {"stdint.h", "int8_t uint8_t int16_t uint16_t int32_t uint32_t int64_t uint64_t"},
               {"cuda_fp16.h", "half half2 __half __half2 __float2half __half2float"},
               {"cuda_bf16.h", "nv_bfloat16 __nv_bfloat16 __nv_bfloat162"}};

/* A name is being declared if a type comes just before it, as in `int half` or `struct half`. */
static bool is_declared(struct token before, struct token name)
{
    if (ot_token_is(before, "}"))
        return ot_token_is(ot_code_after(name), ";");
    return before.kind == TOKEN_WORD && before.in_directive == name.in_directive &&
           (name.in_directive ? ot_token_is(before, "define")
                              : !ot_token_is_among(
                                    before, "const constexpr volatile static extern inline typedef "
                                            "return else case __shared__ __device__ __constant__ "
                                            "__forceinline__ __noinline__ __host__"));
}

/* A source that declares one of the names for itself keeps them all, as they could clash. */
static bool needs(const char *source, const char *names)
{
    bool is_used = false;
    struct token before = {0};
    for (struct token token = ot_first_token(source); token.kind != TOKEN_END;
         before = token, token = ot_token_after(token)) {
        if (!ot_token_is_among(token, names))
            continue;
        if (is_declared(before, token))
            return false;
        is_used = true;
    }
    return is_used;
}

void ot_print_implied_includes(const char *source, struct text *out)
{
    for (size_t i = 0; i < COUNT_OF(implied); i++)
        if (needs(source, implied[i].names))
            ot_text_printf(out, "#include <%s>\n", implied[i].header);
}

void ot_print_launch_bounds(const struct signature *signature, const char *source, struct text *out)
{
    const uint32_t *group = signature->group;
    if (signature_has_group(signature) && !strstr(source, "__launch_bounds__") &&
        !strstr(source, "__maxnreg__"))
        ot_text_printf(out, "__launch_bounds__(%u) ", group[0] * group[1] * group[2]);
}

uint32_t ot_shared_offset(const struct signature *signature, uint32_t parameter)
{
    int64_t offset = 0;
    for (uint32_t i = 0; i < parameter; i++)
        if (signature->parameters.items[i].role == ROLE_LOCAL)
            offset += SHARED_ALIGNMENT *
                      ceil_div(local_bytes(&signature->parameters.items[i]), SHARED_ALIGNMENT);
    return (uint32_t)offset;
}

uint32_t ot_shared_bytes(const struct signature *signature)
{
    return ot_shared_offset(signature, signature->parameters.count);
}
