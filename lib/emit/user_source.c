/* The kernel's parameters become its first variables, in the places where they stand:
 *
 *     kernel void scale(global float *x, float a) {
 *     kernel void NAME(global char *ot_buffer0, struct ot_values ot_values) {
 *                       global float *x = ot_buffer0 + OFFSET; float a = ot_values.value1;
 *
 * So a view may start anywhere, and every line keeps its number. A kernel of ours that called the
 * user's would not do, because OpenCL leaves the local variables of a called kernel undefined. */
#include "emit/user_source.h"

#include "core/diagnostic.h"
#include "emit/user_cuda.h"
#include "emit/user_preludes.h"
#include "emit/user_rows.h"
#include "kernel/token.h"

#include <inttypes.h>
#include <string.h>

/* One parameter as the source declares it. `end` is the comma or bracket after it. */
struct declaration {
    struct token first, name, end;
    bool is_pointer, is_constant, is_restricted, points_to_const;
    struct token type; /* its last word that is one of C's own types, if it has one */
};

struct rewriter {
    const struct signature *signature;
    const struct source_variant *variant;
    bool is_cuda;
    bool is_plain_cuda; /* it has no parameters for local memory, and checks its own bounds */
    const char *language;
    uint64_t made_const;
    struct declaration declarations[MAX_KERNEL_PARAMETERS]; /* by parameter */
    const char *copied;                                     /* the source up to here is in `out` */
    struct text *out;
    struct text barriers; /* the functions and macros at which a whole group meets */
};

static const char *const c_types[DTYPE_COUNT] = DTYPE_DECLARED_TYPES;

static void copy_up_to(struct rewriter *rewriter, const char *end)
{
    ot_text_append(rewriter->out, rewriter->copied, (size_t)(end - rewriter->copied));
    rewriter->copied = end;
}

/* Only the ends of lines are kept. */
static void skip_up_to(struct rewriter *rewriter, const char *end)
{
    for (; rewriter->copied < end; rewriter->copied++)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): each declaration has been read */
        if (*rewriter->copied == '\n')
            ot_text_add(rewriter->out, "\n");
}

static void drop(struct rewriter *rewriter, struct token token)
{
    copy_up_to(rewriter, token.start);
    rewriter->copied = token.end;
}

static struct declaration read_declaration(struct token token)
{
    struct declaration declaration = {.first = token};
    for (; !ot_token_is_among(token, ", )") && token.kind != TOKEN_END;
         token = ot_code_after(token)) {
        declaration.points_to_const |= !declaration.is_pointer && ot_token_is(token, "const");
        declaration.is_pointer |= ot_token_is_among(token, "* [");
        declaration.is_constant |= ot_token_is_among(token, "constant __constant");
        declaration.is_restricted |= ot_token_is_among(token, "restrict __restrict __restrict__");
        for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
            if (ot_token_is_among(token, c_types[dtype]) &&
                !(declaration.type.kind && ot_token_is(token, "int")))
                declaration.type = token;
        if (ot_token_is_among(token, "( ["))
            token = ot_closing_bracket(token);
        else if (token.kind == TOKEN_WORD)
            declaration.name = token;
    }
    declaration.end = token;
    return declaration;
}

static bool is_declared(const struct rewriter *rewriter, const struct kernel_parameter *parameter)
{
    return parameter->role != ROLE_LOCAL || !rewriter->is_plain_cuda;
}

/* A macro or a typedef may hide a type, so only what is plainly wrong is refused. */
static bool check_declaration(const struct rewriter *rewriter,
                              const struct kernel_parameter *parameter,
                              const struct declaration *declaration)
{
    bool is_scalar = parameter->role == ROLE_SCALAR, is_plain = declaration->type.kind;
    const char *declared = is_scalar ? "a scalar" : ot_dtype_name(parameter->dtype);
    if (is_scalar ? !declaration->is_pointer
                  : !is_plain || (declaration->is_pointer &&
                                  ot_token_is_among(declaration->type, c_types[parameter->dtype])))
        return true;
    return ot_fail(FAIL_SIGNATURE, "the signature has '%s' as %s%s, but the %s has '%.*s'",
                   parameter->name.string, is_scalar ? "" : "memory of ", declared,
                   rewriter->language, (int)(declaration->end.start - declaration->first.start),
                   declaration->first.start);
}

static bool read_declarations(struct rewriter *rewriter, struct token open)
{
    const struct signature *signature = rewriter->signature;
    struct token end = open, first = ot_code_after(open);
    if (ot_token_is(first, "void") && ot_token_is(ot_code_after(first), ")"))
        first = ot_code_after(first);
    if (ot_token_is(first, ")"))
        end = first;
    for (uint32_t i = 0; i < signature->parameters.count; i++) {
        const struct kernel_parameter *parameter = &signature->parameters.items[i];
        if (!is_declared(rewriter, parameter))
            continue;
        if (!ot_token_is_among(end, "( ,"))
            return ot_fail(FAIL_SIGNATURE, "the %s of '%s' has no parameter for '%s'",
                           rewriter->language, signature->name.string, parameter->name.string);
        rewriter->declarations[i] = read_declaration(ot_code_after(end));
        end = rewriter->declarations[i].end;
        if (!check_declaration(rewriter, parameter, &rewriter->declarations[i]))
            return false;
    }
    return end.start == ot_closing_bracket(open).start ||
           ot_fail(FAIL_SIGNATURE, "the %s of '%s' has more parameters than its signature",
                   rewriter->language, signature->name.string);
}

static const char *space_of(const struct rewriter *rewriter, uint32_t index)
{
    if (rewriter->is_cuda)
        return "";
    if (rewriter->signature->parameters.items[index].role == ROLE_LOCAL)
        return "local ";
    return rewriter->declarations[index].is_constant ? "constant " : "global ";
}

static void print_parameters(const struct rewriter *rewriter)
{
    const struct signature *signature = rewriter->signature;
    for (uint32_t i = 0; i < signature->parameters.count; i++) {
        const char *qualifier = rewriter->is_cuda ? "__restrict__ " : "restrict ";
        if (parameter_is_tensor(&signature->parameters.items[i]))
            ot_text_printf(rewriter->out, "%schar *%sot_buffer%u, ", space_of(rewriter, i),
                           rewriter->declarations[i].is_restricted ? qualifier : "", i);
    }
    ot_text_add(rewriter->out, "struct ot_values ot_values");
}

static void print_head(const struct rewriter *rewriter)
{
    const struct source_variant *variant = rewriter->variant;
    ot_text_printf(rewriter->out, "%s%s(", variant->name, variant->watches_loops ? "_body" : "");
    print_parameters(rewriter);
    ot_text_add(rewriter->out, ")");
}

/* Only a caller gets to its check however the user's kernel returns. Mesa, the one driver that
 * needs this, gives a called kernel its local variables. */
static void print_loop_watcher(const struct rewriter *rewriter)
{
    const char *name = rewriter->variant->name;
    struct text *out = rewriter->out;
    ot_text_add(out, "kernel void ");
    print_head(rewriter);
    ot_text_printf(out, ";\nkernel void %s(", name);
    print_parameters(rewriter);
    ot_text_printf(out, ", " LOOP_WATCH_PARAMETER ")\n{ %s_body(", name);
    for (uint32_t i = 0; i < rewriter->signature->parameters.count; i++)
        if (parameter_is_tensor(&rewriter->signature->parameters.items[i]))
            ot_text_printf(out, "ot_buffer%u, ", i);
    ot_text_add(out, "ot_values); " LOOP_WATCH_CHECK " }\n");
}

static void print_value(const struct rewriter *rewriter, uint32_t index)
{
    const struct kernel_parameter *parameter = &rewriter->signature->parameters.items[index];
    struct text *out = rewriter->out;
    if (parameter->role == ROLE_SCALAR) {
        ot_text_printf(out, " = ot_values.value%u;", index);
        return;
    }
    if (rewriter->is_cuda)
        ot_text_add(out, " = ot_pointer(");
    else
        ot_text_printf(out, " = (%svoid *)(", space_of(rewriter, index));
    if (parameter->role == ROLE_LOCAL && rewriter->is_cuda)
        ot_text_printf(out, "ot_shared + %u);", ot_shared_offset(rewriter->signature, index));
    else if (parameter->role == ROLE_LOCAL)
        ot_text_printf(out, "ot_local%u);", index);
    else
        ot_text_printf(out, "ot_buffer%u + ot_values.offset%u * %" PRId64 ");", index, index,
                       dtype_bytes(parameter->dtype));
}

static void make_variable(struct rewriter *rewriter, uint32_t index)
{
    const struct kernel_parameter *parameter = &rewriter->signature->parameters.items[index];
    const struct declaration *declaration = &rewriter->declarations[index];
    if (parameter->role == ROLE_LOCAL && !rewriter->is_cuda)
        ot_text_printf(rewriter->out,
                       " local char ot_local%u[%" PRId64 "] __attribute__((aligned(16)));", index,
                       local_bytes(parameter));
    if (rewriter->made_const >> index & 1) {
        copy_up_to(rewriter, declaration->first.start);
        ot_text_printf(rewriter->out, " OT_CONST%u ", index);
    }
    /* A parameter x[] is a pointer, but a variable x[] is not. */
    struct token bracket =
        declaration->name.kind ? ot_code_after(declaration->name) : declaration->end;
    if (ot_token_is(bracket, "[")) {
        copy_up_to(rewriter, declaration->name.start);
        ot_text_printf(rewriter->out, "(*%.*s)", TOKEN_TEXT(declaration->name));
        skip_up_to(rewriter, ot_closing_bracket(bracket).end);
    }
    drop(rewriter, declaration->end);
    print_value(rewriter, index);
}

static bool runs_exact_grid(const struct rewriter *rewriter)
{
    return !signature_has_group(rewriter->signature) && !rewriter->is_plain_cuda;
}

static void print_geometry(const struct rewriter *rewriter)
{
    const struct signature *signature = rewriter->signature;
    struct text *out = rewriter->out;
    for (uint32_t i = 0; i < signature->sizes.count; i++) {
        const struct named_size *size = &signature->sizes.items[i];
        ot_text_printf(out, " const long %s = ot_values.size%u_%d;", size->name.string,
                       size->parameter, size->axis);
    }
    for (uint32_t i = 0; i < signature->parameters.count; i++) {
        const struct kernel_parameter *parameter = &signature->parameters.items[i];
        for (int axis = 0; parameter->is_strided && axis < parameter->rank; axis++) {
            ot_text_printf(out, " const long %s_stride%d = ", parameter->name.string, axis);
            if (axis + 1 == parameter->rank && rewriter->variant->dense >> i & 1)
                ot_text_add(out, "1;");
            else
                ot_text_printf(out, "ot_values.stride%u_%d;", i, axis);
        }
    }
    for (int axis = 0; runs_exact_grid(rewriter) && axis < GRID_AXES; axis++) {
        ot_text_printf(out, " const size_t ot_grid%d = ot_values.grid%d;", axis, axis);
        if (!rewriter->variant->takes_rows)
            ot_text_printf(out, " if (get_global_id(%d) >= ot_grid%d) return;", axis, axis);
    }
}

/* Gives the brace that opens the body. */
static struct token rewrite_head(struct rewriter *rewriter, struct token name)
{
    const struct signature *signature = rewriter->signature;
    struct token open = ot_code_after(name), close = ot_closing_bracket(open),
                 brace = ot_code_after(close);
    drop(rewriter, name);
    drop(rewriter, open);
    print_head(rewriter);
    ot_text_add(rewriter->out, " { ");
    if (rewriter->variant->takes_rows)
        ot_open_rows(signature, brace, rewriter->out);
    for (uint32_t i = 0; i < signature->parameters.count; i++)
        if (is_declared(rewriter, &signature->parameters.items[i]))
            make_variable(rewriter, i);
    skip_up_to(rewriter, close.end);
    drop(rewriter, brace);
    print_geometry(rewriter);
    return brace;
}

/* `extern __shared__ T name[]` becomes `T (*name) = ` its place. */
static void point_into_shared(struct rewriter *rewriter, struct token first, struct token name,
                              uint32_t offset)
{
    struct token end = ot_closing_bracket(ot_code_after(name));
    drop(rewriter, first);
    drop(rewriter, ot_code_after(first));
    copy_up_to(rewriter, name.start);
    ot_text_printf(rewriter->out, "(*%.*s)", TOKEN_TEXT(name));
    skip_up_to(rewriter, end.end);
    while (ot_token_is(ot_code_after(end), "["))
        end = ot_closing_bracket(ot_code_after(end));
    copy_up_to(rewriter, end.end);
    ot_text_printf(rewriter->out, " = ot_pointer(ot_shared + %u)", offset);
}

/* `extern __shared__ T name[]` becomes an array of a fixed size. */
static void size_shared_array(struct rewriter *rewriter, struct token first, struct token name,
                              int64_t bytes)
{
    drop(rewriter, first);
    copy_up_to(rewriter, ot_code_after(name).end);
    ot_text_printf(rewriter->out, "%" PRId64 " / sizeof(", bytes);
    for (struct token word = ot_code_after(ot_code_after(first)); word.start < name.start;
         word = ot_code_after(word))
        ot_text_printf(rewriter->out, " %.*s", TOKEN_TEXT(word));
    ot_text_add(rewriter->out, ")");
}

/* CUDA starts all such arrays at one address, which is right only for the signature's first. */
static bool place_shared_array(struct rewriter *rewriter, struct token first, bool in_body)
{
    const struct signature *signature = rewriter->signature;
    struct token name = ot_code_after(first), bracket;
    while ((bracket = ot_code_after(name)).kind == TOKEN_WORD || ot_token_is(bracket, "("))
        name = ot_token_is(bracket, "(") ? ot_closing_bracket(bracket) : bracket;
    for (uint32_t i = 0; i < signature->parameters.count; i++) {
        const struct kernel_parameter *parameter = &signature->parameters.items[i];
        if (parameter->role != ROLE_LOCAL || !ot_token_is(name, parameter->name.string) ||
            !ot_token_is(bracket, "["))
            continue;
        uint32_t offset = ot_shared_offset(signature, i);
        if (offset && in_body)
            point_into_shared(rewriter, first, name, offset);
        else if (offset)
            size_shared_array(rewriter, first, name, local_bytes(parameter));
        return true;
    }
    return ot_fail_with_hint(FAIL_SIGNATURE, "declare it there, as in 'local f32 tile[256]'",
                             "the signature gives no size for the shared array '%.*s'",
                             TOKEN_TEXT(name));
}

static bool is_definition(struct token token, const char *name)
{
    if (!ot_token_is(token, name))
        return false;
    struct token open = ot_code_after(token);
    return ot_token_is(open, "(") && ot_token_is(ot_code_after(ot_closing_bracket(open)), "{");
}

static void list_barriers(struct text *names, const char *source)
{
    ot_text_add(names, "barrier work_group_barrier async_work_group_copy "
                       "async_work_group_strided_copy");
    /* A macro may use one that is defined after it. */
    for (size_t known = 0; known < names->bytes.count;) {
        known = names->bytes.count;
        struct token macro = {0};
        for (struct token token = ot_first_token(source); token.kind != TOKEN_END;
             token = ot_token_after(token)) {
            if (ot_token_is(token, "#") && ot_token_is(ot_token_after(token), "define"))
                macro = token = ot_token_after(ot_token_after(token));
            else if (token.in_directive && macro.kind == TOKEN_WORD &&
                     ot_token_is_among(token, ot_text_string(names)) &&
                     !ot_token_is_among(macro, ot_text_string(names)))
                ot_text_printf(names, " %.*s", TOKEN_TEXT(macro));
        }
    }
}

/* Without a declared group, the items past the grid return at once. They could not meet a barrier,
 * and only the kernel's own body can be told the grid's real size. */
static bool check_needs_no_group(const struct rewriter *rewriter, struct token token, bool in_body)
{
    if (!runs_exact_grid(rewriter) ||
        !(ot_token_is_among(token, ot_text_string(&rewriter->barriers)) ||
          (!in_body && ot_token_is(token, "get_global_size"))))
        return true;
    return ot_fail_with_hint(FAIL_SIGNATURE, "end the signature with one, as in 'group[256]'",
                             "the source calls %.*s%s, so '%s' needs a declared group size",
                             TOKEN_TEXT(token), in_body ? "" : " outside the kernel",
                             rewriter->signature->name.string);
}

static bool check_group_is_declared(const struct rewriter *rewriter, bool requires_group)
{
    return !requires_group || !runs_exact_grid(rewriter) ||
           ot_fail_with_hint(FAIL_SIGNATURE, "end the signature with it, as in 'group[256]'",
                             "the source requires a group size, so '%s' must declare it",
                             rewriter->signature->name.string);
}

/* Whether a row's loop must go on to its next item here. */
static bool ends_item(const struct rewriter *rewriter, struct token token, const char *body_end)
{
    return rewriter->variant->takes_rows && token.start < body_end &&
           (ot_token_is(token, "return") || token.end == body_end);
}

static bool take_other_token(struct rewriter *rewriter, struct token token, bool in_body)
{
    return ot_token_is(token, "extern") && ot_token_is(ot_code_after(token), "__shared__")
               ? place_shared_array(rewriter, token, in_body)
               : check_needs_no_group(rewriter, token, in_body);
}

static bool rewrite(struct rewriter *rewriter, const char *source)
{
    const char *body_end = source, *other_end = source;
    bool is_in_other_head = false, requires_group = false;
    for (struct token token = ot_code_after((struct token){.end = source}); token.kind != TOKEN_END;
         token = ot_code_after(token)) {
        bool in_body = token.start < body_end, in_other = token.start < other_end;
        if (!in_body && is_definition(token, rewriter->signature->name.string)) {
            if (!check_group_is_declared(rewriter, requires_group) ||
                !read_declarations(rewriter, ot_code_after(token)))
                return false;
            token = rewrite_head(rewriter, token);
            body_end = ot_closing_bracket(token).end;
            is_in_other_head = false;
        } else if (ot_token_is_among(token, "kernel __kernel __global__ ; {")) {
            if (is_in_other_head && ot_token_is(token, "{"))
                other_end = ot_closing_bracket(token).end;
            is_in_other_head = token.kind == TOKEN_WORD;
            requires_group &= is_in_other_head;
        } else if (ends_item(rewriter, token, body_end)) {
            drop(rewriter, token);
            ot_text_add(rewriter->out, token.end == body_end ? ROWS_END "}" : ROWS_RETURN);
        } else if (ot_token_is(token, "reqd_work_group_size")) {
            requires_group = true;
        } else if (!in_other && !take_other_token(rewriter, token, in_body)) {
            return false;
        }
    }
    ot_text_printf(rewriter->out, "%s\n", rewriter->copied);
    return true;
}

static void print_members(const struct kernel_parameter *parameter, uint32_t index,
                          struct text *out)
{
    if (parameter->role == ROLE_SCALAR) {
        const char *type = c_types[parameter->dtype];
        ot_text_printf(out, " %.*s value%u;", (int)strcspn(type, " "), type, index);
        if (dtype_bytes(parameter->dtype) < USER_VALUE_BYTES)
            ot_text_printf(out, " int unused%u;", index);
    } else if (parameter_is_tensor(parameter)) {
        ot_text_printf(out, " long offset%u;", index);
        for (int axis = 0; axis < parameter->rank; axis++)
            ot_text_printf(out, " long size%u_%d, stride%u_%d;", index, axis, index, axis);
    }
}

/* x(i, j) is that element of a strided parameter. */
static void print_subscript(const struct kernel_parameter *parameter, struct text *out)
{
    const char *name = parameter->name.string;
    ot_text_printf(out, "#define %s(", name);
    for (int axis = 0; axis < parameter->rank; axis++)
        ot_text_printf(out, "%sot_%d", axis ? ", " : "", axis);
    ot_text_printf(out, ") %s[", name);
    for (int axis = 0; axis < parameter->rank; axis++)
        ot_text_printf(out, "%s(ot_%d) * %s_stride%d", axis ? " + " : "", axis, name, axis);
    ot_text_add(out, "]\n");
}

static void print_prelude(const struct rewriter *rewriter, const char *source)
{
    const struct signature *signature = rewriter->signature;
    struct text *out = rewriter->out;
    if (!rewriter->is_cuda)
        ot_text_add(out,
                    "#ifdef cl_khr_fp64\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n#endif\n");
    else if (rewriter->is_plain_cuda)
        ot_print_implied_includes(source, out);
    else
        ot_text_add(out, ot_portable_prelude);
    ot_text_add(out, "struct ot_values { long grid0, grid1, grid2;");
    for (uint32_t i = 0; i < signature->parameters.count; i++)
        print_members(&signature->parameters.items[i], i, out);
    ot_text_add(out, " };\n");
    if (rewriter->variant->watches_loops)
        print_loop_watcher(rewriter);
    if (runs_exact_grid(rewriter))
        ot_text_add(out, ot_exact_grid_prelude);
    if (rewriter->variant->takes_rows)
        ot_text_add(out, ot_rows_prelude);
    if (rewriter->is_cuda) {
        /* The definition takes its linkage from this declaration. */
        ot_text_add(out, ot_any_pointer_prelude);
        if (ot_shared_bytes(signature))
            ot_text_add(out, "extern __shared__ __align__(16) char ot_shared[];\n");
        ot_text_add(out, "extern \"C\" __global__ void ");
        ot_print_launch_bounds(signature, source, out);
        print_head(rewriter);
        ot_text_add(out, ";\n");
    }
    for (uint32_t i = 0; i < signature->parameters.count; i++)
        if (signature->parameters.items[i].is_strided)
            print_subscript(&signature->parameters.items[i], out);
}

static bool find_kernel(struct rewriter *rewriter, const char *source)
{
    const char *name = rewriter->signature->name.string;
    for (struct token token = ot_code_after((struct token){.end = source}); token.kind != TOKEN_END;
         token = ot_code_after(token))
        if (is_definition(token, name))
            return read_declarations(rewriter, ot_code_after(token));
    return ot_fail_with_hint(FAIL_SIGNATURE,
                             "its name and parameters must be written out, not made by a macro",
                             "the %s defines no kernel '%s'", rewriter->language, name);
}

static struct rewriter rewriter_for(const struct user_kernel *kernel, enum dialect_id dialect)
{
    bool is_cuda = dialect == DIALECT_CUDA;
    return (struct rewriter){.signature = &kernel->signature,
                             .is_cuda = is_cuda,
                             .is_plain_cuda = is_cuda && !kernel->is_portable,
                             .language = kernel->is_portable ? "source"
                                         : is_cuda           ? "CUDA C"
                                                             : "OpenCL C",
                             .made_const = kernel->made_const[dialect],
                             .copied = kernel->sources[dialect]};
}

bool ot_user_source(const struct user_kernel *kernel, const struct source_variant *variant,
                    struct text *out)
{
    const char *source = kernel->sources[variant->dialect];
    struct text rewritten = {0};
    struct rewriter rewriter = rewriter_for(kernel, variant->dialect);
    rewriter.variant = variant;
    rewriter.out = out;
    if (!source)
        return ot_fail(FAIL_NO_SOURCE, "the kernel '%s' has no %s, which this device needs",
                       kernel->callee.name, rewriter.language);
    if (!find_kernel(&rewriter, source))
        return false;
    print_prelude(&rewriter, source);
    rewriter.out = &rewritten;
    ot_text_printf(&rewritten, "#line 1 \"%s\"\n", kernel->signature.name.string);
    list_barriers(&rewriter.barriers, source);
    bool ok =
        !rewriter.barriers.failed && rewrite(&rewriter, source) && !rewritten.failed &&
        ot_expand_includes(&kernel->includes[variant->dialect], ot_text_string(&rewritten), out);
    ot_text_release(&rewriter.barriers);
    ot_text_release(&rewritten);
    return ok;
}

/* Where a type is taken from the pointer, const would spread to variables that are rightly written.
 */
static bool deduces_types(const char *text)
{
    return text && (strstr(text, "template") || strstr(text, "decltype") || strstr(text, "typeof"));
}

bool ot_choose_made_const(struct user_kernel *kernel, enum dialect_id dialect)
{
    struct rewriter rewriter = rewriter_for(kernel, dialect);
    if (!find_kernel(&rewriter, kernel->sources[dialect]))
        return false;
    const struct includes *includes = &kernel->includes[dialect];
    bool deduces = deduces_types(kernel->sources[dialect]);
    for (uint32_t i = 0; i < includes->files.count; i++)
        deduces |= deduces_types(includes->files.items[i].text);
    for (uint32_t i = 0; !deduces && i < kernel->signature.parameters.count; i++) {
        const struct declaration *declaration = &rewriter.declarations[i];
        if (kernel->signature.parameters.items[i].role == ROLE_IN && declaration->is_pointer &&
            !declaration->points_to_const && !declaration->is_constant)
            kernel->made_const[dialect] |= UINT64_C(1) << i;
    }
    return true;
}

void ot_print_const_macros(uint64_t made_const, uint64_t chosen, struct text *out)
{
    for (unsigned i = 0; i < MAX_KERNEL_PARAMETERS; i++)
        if (made_const >> i & 1)
            ot_text_printf(out, "#define OT_CONST%u%s\n", i, chosen >> i & 1 ? " const" : "");
}
