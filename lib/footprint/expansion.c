/* Parses a source, has clang print it with its macros expanded, and parses that.
 *
 * libclang before 17 names no operator, so operators are read from the text, and observation
 * rewrites the text. Neither works inside a macro. Clang's printer is not exact, so the second tree
 * must match the first. */
#include "footprint/edits.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define MAIN_FILE "kernel.cl"
#define HEADER_FOLDER "/optrace-headers"
/* What comes before this declaration is clang's own. */
#define FIRST_NAME "ot_first_declaration"

/* The printer puts these keywords after a declarator, where they cannot be parsed. */
static const char one_spelling[] = "#define __kernel kernel\n"
                                   "#define __read_only read_only\n"
                                   "#define __write_only write_only\n"
                                   "#define __read_write read_write\n"
                                   "typedef int " FIRST_NAME ";\n#line 1\n";
static const char without_keywords[] = "#define kernel\n"
                                       "#define read_only\n"
                                       "#define write_only\n"
                                       "#define read_write\n"
                                       "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"
                                       "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";

struct parser {
    ARRAY(const char *) arguments;
    uint32_t fixed_count; /* of those, how many an expanded source needs too */
    ARRAY(struct CXUnsavedFile) files;
    ARRAY(char *) strings;
    const char *standard;
    struct text *included;
    bool failed;
};

static const char *keep(struct parser *parser, struct text *text)
{
    char *string = ot_text_take(text);
    if (string && ARRAY_PUSH(parser->strings, string))
        return string;
    ot_free(string);
    parser->failed = true;
    return "";
}

static void add_argument(struct parser *parser, const char *argument)
{
    parser->failed |= !ARRAY_PUSH(parser->arguments, argument);
}

static bool starts_with(const char *string, const char *start)
{
    return strncmp(string, start, strlen(start)) == 0;
}

/* Drivers split options at spaces, except between double quotes. */
static const char *next_option(struct parser *parser, const char **options)
{
    const char *at = *options + strspn(*options, " \t\r\n");
    if (!*at)
        return NULL;
    struct text option = {0};
    for (bool is_quoted = false; *at && (is_quoted || !isspace((unsigned char)*at)); at++) {
        if (*at == '"')
            is_quoted = !is_quoted;
        else
            ot_text_append(&option, at, 1);
    }
    *options = at;
    return keep(parser, &option);
}

/* Only those that can change what the source means. */
static void add_options(struct parser *parser, const char *options)
{
    static const char *const standards[] = {"-cl-std=CL1.0", "-cl-std=CL1.1", "-cl-std=CL1.2",
                                            "-cl-std=CL2.0", "-cl-std=CL3.0"};
    for (const char *option; (option = next_option(parser, &options));) {
        for (size_t i = 0; i < COUNT_OF(standards); i++)
            if (strcmp(option, standards[i]) == 0)
                parser->standard = standards[i];
        if (option[0] == '-' && option[1] && strchr("DUI", option[1])) {
            const char *value = option[2] ? "" : next_option(parser, &options);
            struct text whole = {0};
            ot_text_printf(&whole, "%s%s", option, value ? value : "");
            add_argument(parser, keep(parser, &whole));
        } else if (strcmp(option, "-cl-single-precision-constant") == 0 ||
                   strcmp(option, "-cl-fast-relaxed-math") == 0) {
            add_argument(parser, option);
        }
    }
}

/* Clang's header defines the macros of some extensions by itself, so those are set here. */
static void add_extensions(struct parser *parser, const char *extensions)
{
    struct text list = {0};
    ot_text_add(&list, "-cl-ext=-all");
    for (const char *name; (name = next_option(parser, &extensions));)
        ot_text_printf(&list, ",+%s", name);
    add_argument(parser, "-Xclang");
    add_argument(parser, keep(parser, &list));
}

static void add_file(struct parser *parser, const char *name, const char *text)
{
    parser->failed |= !ARRAY_PUSH(parser->files, (struct CXUnsavedFile){name, text, strlen(text)});
}

static void prepare(struct parser *parser, const struct source_build *build)
{
    const char *fixed[] = {"",
                           "",
                           "", /* see parse_original */
                           "-xcl",
                           "-w",
                           "-ferror-limit=0",
                           "-Wno-error=int-conversion",
                           "-Wno-error=incompatible-pointer-types",
                           "-Werror=implicit-function-declaration",
                           "-target",
                           build->has_32_bit_addresses ? "spir" : "spir64",
                           "-nostdinc",
                           "-isystem",
                           ot_clang.headers};
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        add_argument(parser, fixed[i]);
    parser->fixed_count = parser->arguments.count;
    parser->included = build->included;
    if (build->extensions)
        add_extensions(parser, build->extensions);
    add_argument(parser, "-I" HEADER_FOLDER);
    add_options(parser, build->options ? build->options : "");
    struct text text = {0};
    ot_text_printf(&text, "%s%s", build->definitions ? build->definitions : "", one_spelling);
    ot_text_add(&text, build->text + (starts_with(build->text, "\xef\xbb\xbf") ? 3 : 0));
    add_file(parser, MAIN_FILE, keep(parser, &text));
    for (uint32_t i = 0; i < build->header_count; i++) {
        ot_text_printf(&text, HEADER_FOLDER "/%s", build->headers[i].name);
        add_file(parser, keep(parser, &text), build->headers[i].text);
    }
}

static void release_parser(struct parser *parser)
{
    while (parser->strings.count)
        ot_free(parser->strings.items[--parser->strings.count]);
    ARRAY_RELEASE(parser->strings);
    ARRAY_RELEASE(parser->arguments);
    ARRAY_RELEASE(parser->files);
}

static bool describe_error(CXTranslationUnit unit, struct text *why_not)
{
    bool has_error = false;
    for (unsigned i = 0; !has_error && i < ot_clang.getNumDiagnostics(unit); i++) {
        CXDiagnostic diagnostic = ot_clang.getDiagnostic(unit, i);
        has_error = ot_clang.getDiagnosticSeverity(diagnostic) >= CXDiagnostic_Error;
        if (has_error && !why_not->bytes.count)
            ot_text_add_clang(why_not, ot_clang.formatDiagnostic(diagnostic, 0));
        ot_clang.disposeDiagnostic(diagnostic);
    }
    return has_error;
}

struct inclusions {
    CXTranslationUnit unit;
    struct text *text;
};

static void add_inclusion(CXFile file, CXSourceLocation *stack, unsigned depth, CXClientData data)
{
    (void)stack;
    struct inclusions *inclusions = data;
    CXSourceLocation start = ot_clang.getLocationForOffset(inclusions->unit, file, 0);
    if (!depth || ot_clang.Location_isInSystemHeader(start))
        return;
    size_t bytes = 0;
    const char *contents = ot_clang.getFileContents(inclusions->unit, file, &bytes);
    if (contents)
        ot_text_append(inclusions->text, contents, strnlen(contents, bytes));
    ot_text_add(inclusions->text, "\n");
}

static CXTranslationUnit parse(struct parser *parser)
{
    CXTranslationUnit unit = NULL;
    parser->arguments.items[0] = parser->standard;
    ot_clang.parseTranslationUnit2(ot_clang.index, MAIN_FILE, parser->arguments.items,
                                   (int)parser->arguments.count, parser->files.items,
                                   parser->files.count, 0, &unit);
    if (unit && parser->included)
        ot_clang.getInclusions(unit, add_inclusion, &(struct inclusions){unit, parser->included});
    return unit;
}

static CXTranslationUnit if_free_of_errors(CXTranslationUnit unit, struct text *why_not)
{
    if (!unit || !describe_error(unit, why_not))
        return unit;
    ot_clang.disposeTranslationUnit(unit);
    return NULL;
}

static void apply_edits(struct edits *edits, struct text *text)
{
    struct text edited = {.failed = text->failed};
    ot_edits_apply(edits, ot_text_string(text), &edited);
    ot_text_release(text);
    *text = edited;
    ot_edits_release(edits);
}

/* The printer turns p->xy into p.xy, and the parser then stops at that dot. */
static bool restore_arrows(CXTranslationUnit unit, struct text *text)
{
    struct edits edits = {0};
    for (unsigned i = 0; i < ot_clang.getNumDiagnostics(unit); i++) {
        CXDiagnostic diagnostic = ot_clang.getDiagnostic(unit, i);
        uint32_t at = ot_location_offset(ot_clang.getDiagnosticLocation(diagnostic));
        if (at < text->bytes.count && text->bytes.items[at] == '.')
            ot_edits_replace(&edits, (struct span){at, at + 1}, "->");
        ot_clang.disposeDiagnostic(diagnostic);
    }
    bool has_edits = edits.list.count;
    apply_edits(&edits, text);
    return has_edits;
}

static CXTranslationUnit parse_printed(struct parser *parser, struct text *text,
                                       struct text *why_not)
{
    parser->arguments.count = parser->fixed_count;
    for (;;) {
        parser->files.count = 0;
        add_file(parser, MAIN_FILE, ot_text_string(text));
        CXTranslationUnit unit = text->failed ? NULL : parse(parser);
        if (!unit || !restore_arrows(unit, text))
            return if_free_of_errors(unit, why_not);
        ot_clang.disposeTranslationUnit(unit);
    }
}

/* The default is OpenCL C 1.2, but some drivers take later ones without being told. Clang's quick
 * table of built-in functions lacks a few that its slow header has. */
static CXTranslationUnit parse_original(struct parser *parser, struct text *why_not)
{
    const char *given = parser->standard;
    CXTranslationUnit unit = NULL;
    for (int attempt = 0; !unit && attempt < 4; attempt += given ? 2 : 1) {
        const char *guessed = attempt % 2 ? "-cl-std=CL2.0" : "-cl-std=CL1.2";
        parser->standard = given ? given : guessed;
        parser->arguments.items[1] = attempt < 2 ? "-w" : "-cl-no-stdinc";
        parser->arguments.items[2] = attempt < 2 ? "-w" : "-includeopencl-c.h";
        unit = if_free_of_errors(parse(parser), why_not);
    }
    return unit;
}

static bool is_in_name(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static bool declares_kernel(const char *function)
{
    const char *end = function + strcspn(function, "\n");
    for (const char *at = function; (at = strstr(at, "kernel")) && at < end; at++)
        if (!(at > function && is_in_name(at[-1])) && !is_in_name(at[strlen("kernel")]))
            return true;
    return false;
}

/* Hints for loops are left out, as the printer garbles some. */
static void print_function(struct text *text, const char *line)
{
    if (declares_kernel(line))
        ot_text_add(text, "__kernel ");
    for (size_t length; *line; line += length) {
        length = strcspn(line, "\n");
        length += line[length] == '\n';
        if (line[strspn(line, " ")] != '#')
            ot_text_append(text, line, length);
    }
}

/* The printer speaks of `typedef struct {...} name` as `struct name`, so that name is added. */
static void print_tag(struct text *text, CXCursor tag, const char *printed)
{
    CXString type = ot_clang.getTypeSpelling(ot_clang.getCursorType(tag));
    const char *name = ot_clang.getCString(type);
    int head = (int)strcspn(printed, "{");
    ot_text_printf(text, "%.*s%s %s", head, printed, strchr(name, ' ') ? "" : name, printed + head);
    ot_clang.disposeString(type);
}

static enum CXChildVisitResult print_declaration(CXCursor cursor, CXCursor parent,
                                                 CXClientData data)
{
    (void)parent;
    struct text *text = data;
    char name[CURSOR_NAME_BYTES];
    ot_cursor_name(cursor, name);
    if (strcmp(name, FIRST_NAME) == 0)
        ot_text_add(text, without_keywords);
    if (!text->bytes.count)
        return CXChildVisit_Continue;
    CXString string = ot_clang.getCursorPrettyPrinted(cursor, NULL);
    const char *printed = ot_clang.getCString(string);
    bool is_function = cursor.kind == CXCursor_FunctionDecl;
    if (cursor.kind == CXCursor_StructDecl || cursor.kind == CXCursor_UnionDecl ||
        cursor.kind == CXCursor_EnumDecl)
        print_tag(text, cursor, printed);
    else if (is_function)
        print_function(text, printed);
    else
        ot_text_add(text, printed);
    if (*printed && !(is_function && ot_clang.isCursorDefinition(cursor)))
        ot_text_add(text, ";\n");
    ot_clang.disposeString(string);
    return CXChildVisit_Continue;
}

/* The printer turns (float4)(a + b) into (float4)a + b. Both trees have the same primary and
 * postfix expressions in the same order, so the lost parentheses are found again by counting those.
 */
struct splat {
    uint32_t cast, last_primary;
};

struct outline {
    uint64_t hash; /* of the shape of the tree and the sizes of its types */
    uint32_t depth;
    ARRAY(uint32_t) cast_operand_starts;
    ARRAY(uint32_t) primary_ends;
    ARRAY(struct splat) splats;
};

static bool is_infix(CXCursor cursor)
{
    return cursor.kind == CXCursor_BinaryOperator || cursor.kind == CXCursor_ConditionalOperator ||
           cursor.kind == CXCursor_CompoundAssignOperator;
}

/* A swizzle and an implicit cast are both unexposed, but only a swizzle shortens a vector. */
static bool is_primary(CXCursor cursor)
{
    if (cursor.kind != CXCursor_UnexposedExpr)
        return !is_infix(cursor) && cursor.kind != CXCursor_CStyleCastExpr &&
               cursor.kind != CXCursor_UnaryOperator;
    CXCursor operand = ot_cursor_last_operand(cursor);
    return ot_cursor_type(operand).kind == CXType_ExtVector &&
           ot_cursor_type(cursor).kind != CXType_ExtVector;
}

static bool has_lost_parentheses(CXCursor operand)
{
    CXCursor inner;
    while (operand.kind == CXCursor_UnexposedExpr && ot_cursor_operands(operand, &inner, 1) == 1)
        operand = inner;
    return is_infix(operand);
}

static enum CXChildVisitResult add_to_outline(CXCursor cursor, CXCursor parent, CXClientData data);

static void outline_cast(struct outline *outline, CXCursor cast)
{
    CXCursor operand = ot_cursor_last_operand(cast);
    struct splat splat = {.cast = outline->cast_operand_starts.count};
    (void)ARRAY_PUSH(outline->cast_operand_starts, ot_cursor_span(operand).start);
    add_to_outline(operand, cast, outline);
    splat.last_primary = outline->primary_ends.count - 1;
    if (has_lost_parentheses(operand))
        (void)ARRAY_PUSH(outline->splats, splat);
}

/* Expressions inside types are left out, as the printer gives their values. */
static void outline_children(struct outline *outline, CXCursor cursor)
{
    switch (cursor.kind) {
    case CXCursor_VarDecl:
        add_to_outline(ot_clang.Cursor_getVarDeclInitializer(cursor), cursor, outline);
        break;
    case CXCursor_CStyleCastExpr:
        outline_cast(outline, cursor);
        break;
    case CXCursor_CompoundLiteralExpr:
        add_to_outline(ot_cursor_last_operand(cursor), cursor, outline);
        break;
    case CXCursor_UnaryExpr:
        break;
    default:
        ot_clang.visitChildren(cursor, add_to_outline, outline);
    }
}

static enum CXChildVisitResult add_to_outline(CXCursor cursor, CXCursor parent, CXClientData data)
{
    (void)parent;
    struct outline *outline = data;
    bool is_expression = ot_clang.isExpression(cursor.kind);
    if (!is_expression && !ot_clang.isStatement(cursor.kind) && cursor.kind != CXCursor_VarDecl &&
        (cursor.kind != CXCursor_FunctionDecl || !ot_clang.isCursorDefinition(cursor)))
        return CXChildVisit_Continue;
    bool counts =
        is_expression && cursor.kind != CXCursor_UnexposedExpr && cursor.kind != CXCursor_ParenExpr;
    if (counts) {
        /* libclang crashes if it is asked for the size of a builtin function's name. */
        CXType type = ot_clang.getCursorType(cursor);
        uint64_t size = type.kind == CXType_Unexposed ? 0 : (uint64_t)ot_clang.Type_getSizeOf(type);
        outline->hash = (outline->hash ^ cursor.kind ^ outline->depth << 10 ^ size << 32) *
                        UINT64_C(0x100000001b3);
    }
    outline->depth += counts;
    outline_children(outline, cursor);
    outline->depth -= counts;
    if (is_expression && is_primary(cursor))
        (void)ARRAY_PUSH(outline->primary_ends, ot_cursor_span(cursor).end);
    return CXChildVisit_Continue;
}

static struct outline outline_of(CXTranslationUnit unit)
{
    struct outline outline = {0};
    ot_clang.visitChildren(ot_clang.getTranslationUnitCursor(unit), add_to_outline, &outline);
    return outline;
}

static void release_outline(struct outline *outline)
{
    ARRAY_RELEASE(outline->cast_operand_starts);
    ARRAY_RELEASE(outline->primary_ends);
    ARRAY_RELEASE(outline->splats);
}

static void restore_parentheses(const struct outline *original, CXTranslationUnit printed,
                                struct text *text)
{
    struct outline outline = outline_of(printed);
    struct edits edits = {0};
    for (uint32_t i = 0; i < original->splats.count; i++) {
        struct splat splat = original->splats.items[i];
        if (splat.cast < outline.cast_operand_starts.count &&
            splat.last_primary < outline.primary_ends.count)
            ot_edits_wrap(&edits,
                          (struct span){outline.cast_operand_starts.items[splat.cast],
                                        outline.primary_ends.items[splat.last_primary]},
                          "(", ")");
    }
    apply_edits(&edits, text);
    release_outline(&outline);
}

static CXTranslationUnit expand(struct parser *parser, struct text *text, struct text *why_not)
{
    CXTranslationUnit unit = parse_original(parser, why_not);
    if (!unit)
        return NULL;
    ot_text_release(why_not);
    struct outline original = outline_of(unit);
    ot_clang.visitChildren(ot_clang.getTranslationUnitCursor(unit), print_declaration, text);
    ot_clang.disposeTranslationUnit(unit);
    unit = parse_printed(parser, text, why_not);
    if (unit && original.splats.count) {
        restore_parentheses(&original, unit, text);
        ot_clang.disposeTranslationUnit(unit);
        unit = parse_printed(parser, text, why_not);
    }
    struct outline expanded = unit ? outline_of(unit) : (struct outline){0};
    if (unit && expanded.hash != original.hash) {
        ot_text_add(why_not, "clang does not print its source faithfully");
        ot_clang.disposeTranslationUnit(unit);
        unit = NULL;
    }
    release_outline(&original);
    release_outline(&expanded);
    return unit;
}

struct kernel_source *ot_kernel_source_parse(const struct source_build *build, struct text *why_not)
{
    const char *failure = ot_libclang_load();
    if (failure) {
        ot_text_add(why_not, failure);
        return NULL;
    }
    struct kernel_source *source = ot_alloc_zeroed(1, sizeof *source);
    if (!source)
        return NULL;
    struct parser parser = {0};
    struct text text = {0};
    prepare(&parser, build);
    ot_clang_lock();
    source->unit = parser.failed ? NULL : expand(&parser, &text, why_not);
    ot_clang_unlock();
    source->text = ot_text_take(&text);
    source->standard = parser.standard;
    source->pointer_bytes = build->has_32_bit_addresses ? 4 : 8;
    release_parser(&parser);
    if (source->unit && source->text)
        return source;
    ot_kernel_source_free(source);
    return NULL;
}

void ot_kernel_source_free(struct kernel_source *source)
{
    if (!source)
        return;
    ot_clang_lock();
    if (source->unit)
        ot_clang.disposeTranslationUnit(source->unit);
    ot_clang_unlock();
    ot_free(source->text);
    ot_free(source);
}
