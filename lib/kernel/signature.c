#include "kernel/signature.h"

#include "core/diagnostic.h"
#include "core/geometry.h"
#include "kernel/token.h"

#include <stdio.h>
#include <string.h>

enum { MAX_GROUP_SIZE = 1024, MAX_LOCAL_BYTES = 1 << 20 };

static const char example[] =
    "a signature looks like 'scale(out f32 y[n], in f32 x[n], f32 factor) group[64] deterministic'";

struct parser {
    struct signature *signature;
    const char *text;
    struct token token;
};

static bool refuse(const struct parser *parser, const char *wanted)
{
    if (parser->token.kind == TOKEN_END)
        return ot_fail_with_hint(FAIL_SIGNATURE, example, "the signature ends where %s is needed",
                                 wanted);
    return ot_fail_with_hint(FAIL_SIGNATURE, example,
                             "the signature needs %s at its character %td, where it has '%.20s'",
                             wanted, parser->token.start - parser->text + 1, parser->token.start);
}

static bool take(struct parser *parser, const char *text)
{
    if (!ot_token_is(parser->token, text))
        return false;
    parser->token = ot_token_after(parser->token);
    return true;
}

static bool take_name(struct parser *parser, struct signature_name *name)
{
    struct token token = parser->token;
    if (token.kind != TOKEN_WORD)
        return refuse(parser, "a name");
    if (token.end - token.start >= SIGNATURE_NAME_BYTES)
        return ot_fail(FAIL_LIMIT, "the name '%.20s...' passes the limit of %d characters",
                       token.start, SIGNATURE_NAME_BYTES - 1);
    snprintf(name->string, sizeof name->string, "%.*s", TOKEN_TEXT(token));
    parser->token = ot_token_after(token);
    return true;
}

static bool take_number(struct parser *parser, int64_t *number)
{
    *number = 0;
    for (const char *at = parser->token.start; at < parser->token.end; at++) {
        if (*at < '0' || *at > '9' || *number > MAX_ELEMENTS)
            return refuse(parser, "a size");
        *number = *number * 10 + (*at - '0');
    }
    parser->token = ot_token_after(parser->token);
    return true;
}

static uint32_t find_size(const struct signature *signature, const char *name)
{
    uint32_t index = 0;
    while (index < signature->sizes.count &&
           strcmp(signature->sizes.items[index].name.string, name) != 0)
        index++;
    return index;
}

static bool take_size(struct parser *parser, struct kernel_parameter *parameter)
{
    struct signature *signature = parser->signature;
    int64_t *size = &parameter->sizes[parameter->rank];
    struct named_size named = {.parameter = signature->parameters.count, .axis = parameter->rank++};
    *size = ANY_SIZE;
    if (take(parser, "_"))
        return true;
    if (parser->token.kind != TOKEN_WORD)
        return parser->token.kind == TOKEN_NUMBER ? take_number(parser, size)
                                                  : refuse(parser, "a size");
    if (!take_name(parser, &named.name))
        return false;
    uint32_t index = find_size(signature, named.name.string);
    *size = FIRST_NAMED_SIZE - (int64_t)index;
    return index < signature->sizes.count || ARRAY_PUSH(signature->sizes, named);
}

static bool take_sizes(struct parser *parser, struct kernel_parameter *parameter)
{
    do {
        if (parameter->rank == OPTRACE_MAX_RANK)
            return ot_fail(FAIL_LIMIT, "'%s' passes the limit of %d axes", parameter->name.string,
                           OPTRACE_MAX_RANK);
        if (!take_size(parser, parameter))
            return false;
    } while (take(parser, ","));
    return take(parser, "]") || refuse(parser, "',' or ']'");
}

static enum parameter_role take_role(struct parser *parser)
{
    return take(parser, "in")      ? ROLE_IN
           : take(parser, "out")   ? ROLE_OUT
           : take(parser, "inout") ? ROLE_INOUT
           : take(parser, "local") ? ROLE_LOCAL
                                   : ROLE_SCALAR;
}

static bool take_dtype(struct parser *parser, struct kernel_parameter *parameter)
{
    bool is_scalar = parameter->role == ROLE_SCALAR;
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        parameter->dtype = (optrace_dtype)dtype;
        if ((!is_scalar || dtype_bytes(parameter->dtype) >= 4) &&
            take(parser, ot_dtype_name(parameter->dtype)))
            return true;
    }
    parameter->takes_any_dtype = true;
    if (is_scalar)
        return refuse(parser, "in, out, inout or local, or a scalar's " DTYPE_SCALARS_IN_WORDS);
    return (parameter_is_tensor(parameter) && ot_token_after(parser->token).kind != TOKEN_WORD) ||
           refuse(parser, "a dtype such as f32");
}

static bool check_local(const struct kernel_parameter *parameter)
{
    return (parameter->rank == 1 && parameter->sizes[0] > 0 &&
            parameter->sizes[0] <= MAX_LOCAL_BYTES / dtype_bytes(parameter->dtype)) ||
           ot_fail(FAIL_SIGNATURE, "the local '%s' needs one size, a number, of at most 1 MiB",
                   parameter->name.string);
}

static bool take_parameter(struct parser *parser)
{
    struct signature *signature = parser->signature;
    if (signature->parameters.count == MAX_KERNEL_PARAMETERS)
        return ot_fail(FAIL_LIMIT, "the signature passes the limit of %d parameters",
                       MAX_KERNEL_PARAMETERS);
    struct kernel_parameter parameter = {.role = take_role(parser)};
    if (!take_dtype(parser, &parameter) || !take_name(parser, &parameter.name) ||
        (parameter.role != ROLE_SCALAR && take(parser, "[") && !take_sizes(parser, &parameter)) ||
        (parameter.role == ROLE_LOCAL && !check_local(&parameter)))
        return false;
    parameter.is_strided = parameter_is_tensor(&parameter) && parameter.rank;
    signature->argument_count += parameter.role != ROLE_LOCAL;
    return ARRAY_PUSH(signature->parameters, parameter);
}

static bool take_parameters(struct parser *parser)
{
    if (!take(parser, "("))
        return refuse(parser, "'('");
    if (take(parser, ")"))
        return true;
    do {
        if (!take_parameter(parser))
            return false;
    } while (take(parser, ","));
    return take(parser, ")") || refuse(parser, "',' or ')'");
}

static bool take_group(struct parser *parser)
{
    struct kernel_parameter list = {.name = {"group"}};
    if (!(take(parser, "[") || refuse(parser, "'['")) || !take_sizes(parser, &list))
        return false;
    int64_t items = 1;
    for (int axis = 0; axis < GRID_AXES; axis++) {
        int64_t size = axis < list.rank ? list.sizes[axis] : 1;
        if (list.rank > GRID_AXES || size < 1 || size > MAX_GROUP_SIZE / items)
            return ot_fail(FAIL_SIGNATURE,
                           "a group is 1 to %d numbers, whose product is from 1 to %d", GRID_AXES,
                           MAX_GROUP_SIZE);
        items *= size;
        parser->signature->group[axis] = (uint32_t)size;
    }
    return true;
}

static bool check_names(const struct signature *signature)
{
    for (uint32_t i = 0; i < signature->parameters.count; i++) {
        const char *name = signature->parameters.items[i].name.string;
        bool repeats = find_size(signature, name) < signature->sizes.count;
        for (uint32_t earlier = 0; earlier < i; earlier++)
            repeats |= strcmp(signature->parameters.items[earlier].name.string, name) == 0;
        if (repeats)
            return ot_fail_with_hint(FAIL_SIGNATURE,
                                     "a named size is a variable of its own; _ stands for any size",
                                     "the signature gives the name '%s' to two things", name);
    }
    return true;
}

bool ot_signature_read(struct signature *signature, const char *text)
{
    struct parser parser = {signature, text, ot_first_token(text)};
    bool ok = take_name(&parser, &signature->name) && take_parameters(&parser);
    while (ok && parser.token.kind != TOKEN_END) {
        if (take(&parser, "deterministic"))
            signature->is_deterministic = true;
        else if (take(&parser, "collective"))
            signature->is_collective = true;
        else if (!signature_has_group(signature) && take(&parser, "group"))
            ok = take_group(&parser);
        else
            ok = refuse(&parser, "'collective', 'deterministic', one 'group' or its end");
    }
    return ok && check_names(signature);
}

void ot_signature_release(struct signature *signature)
{
    ARRAY_RELEASE(signature->parameters);
    ARRAY_RELEASE(signature->sizes);
}
