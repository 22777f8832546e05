/* Rewrites a kernel so that each access to global memory goes through ot_note. See observation.h.
 */
#include "footprint/lowering.h"

#include "footprint/observation.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define ARENA_PARAMETER "__global uchar *ot_arena"

static const char prelude[] =
    "#define printf(...) (__VA_ARGS__, 0)\n"
    "void ot_mark(__global uchar *map, ulong at, uint bytes, uint lanes)\n"
    "{\n"
    "    for (; lanes; lanes >>= 1, at += bytes)\n"
    "        for (uint i = 0; (lanes & 1) && i < bytes; i += OT_GRANULE)\n"
    "            map[(at + i) / OT_GRANULE] = 1;\n"
    "}\n"
    "__global void *ot_note(" ARENA_PARAMETER
    ", size_t index, const volatile __global void *base,\n"
    "                       size_t stride, uint bytes, uint lanes, uint maps)\n"
    "{\n"
    "    __global ulong *header = (__global ulong *)ot_arena;\n"
    "    ulong end = header[0], at = (size_t)base + index * stride - (size_t)ot_arena;\n"
    "    if (at < OT_DATA || at > end || bytes * (32 - clz(lanes)) > end - at || at % OT_GRANULE) "
    "{\n"
    "        header[1] = 1;\n"
    "        return ot_arena + OT_SPARE;\n"
    "    }\n"
    "    for (uint map = 0; map < OT_MAPS; map++)\n"
    "        if (maps >> map & 1)\n"
    "            ot_mark(ot_arena + end + map * (end / OT_GRANULE), at, bytes, lanes);\n"
    "    return ot_arena + at;\n"
    "}\n";

struct probe {
    struct span span;
    CXType type; /* of what the span points to or, if `is_pointer`, of the span */
    bool is_pointer, has_index, is_lvalue;
    int64_t stride;
    uint32_t bytes, lanes;
    unsigned mode;
};

static void add_pointer_type(struct text *text, CXType type, bool is_pointer)
{
    if (is_pointer && ot_type_is_array(ot_clang.getCanonicalType(type))) {
        ot_text_add(text, "__global ");
        type = ot_clang.getElementType(ot_type_is_array(type) ? type
                                                              : ot_clang.getCanonicalType(type));
        is_pointer = false;
    }
    ot_text_add_clang(text, ot_clang.getTypeSpelling(type));
    ot_text_add(text, is_pointer ? "" : " *");
}

static void add_probe(struct lowering *lowering, const struct probe *probe, unsigned space)
{
    lowering->is_unobservable |= space == IN_GENERIC;
    if (space != IN_GLOBAL || !lowering->frame.is_first)
        return;
    lowering->is_unobservable |= probe->bytes > ARENA_DATA_OFFSET - ARENA_SPARE_OFFSET;
    while (probe->bytes % lowering->model->granule)
        lowering->model->granule /= 2;
    unsigned first_map = probe->mode & MODE_ATOMIC ? MAP_IS_ATOMIC : 0, maps = 0;
    maps |= probe->mode & MODE_READ ? 1U << first_map : 0;
    maps |= probe->mode & MODE_WRITE ? 1U << (first_map | MAP_WRITES) : 0;
    struct text before = {0};
    ot_text_printf(&before, "%s(%s(", probe->has_index ? "0, " : "", probe->is_lvalue ? "*" : "");
    add_pointer_type(&before, probe->type, probe->is_pointer);
    ot_text_printf(&before, ")ot_note(ot_arena, %s%s", probe->has_index ? "" : "0, ",
                   probe->is_lvalue ? "&" : "");
    char after[96];
    snprintf(after, sizeof after, ", %" PRId64 ", %u, %u, %u))", probe->stride, probe->bytes,
             probe->lanes, maps);
    ot_edits_wrap(&lowering->edits, probe->span, ot_text_string(&before), after);
    lowering->is_unobservable |= before.failed;
    ot_text_release(&before);
}

void ot_probe_lvalue(struct lowering *lowering, const struct lvalue *lvalue, unsigned mode)
{
    if (lvalue->space != IN_GLOBAL && lvalue->space != IN_GENERIC)
        return;
    struct probe probe = {.span = ot_cursor_span(lvalue->spelled),
                          .type = ot_clang.getCursorType(lvalue->spelled),
                          .is_pointer = lvalue->is_spelled_by_pointer,
                          .is_lvalue = !lvalue->is_spelled_by_pointer,
                          .bytes = lvalue->is_swizzled ? lvalue->type.lane_bytes
                                                       : type_bytes(lvalue->type),
                          .lanes = !lvalue->is_swizzled,
                          .mode = mode};
    for (unsigned lane = 0; lvalue->is_swizzled && lane < lvalue->type.lanes; lane++)
        probe.lanes |= 1U << lvalue->lanes[lane];
    add_probe(lowering, &probe, lvalue->space);
}

void ot_probe_pointer(struct lowering *lowering, const CXCursor *index, CXCursor pointer,
                      int64_t stride, uint32_t bytes, unsigned mode)
{
    CXCursor bare = ot_bare_expression(pointer);
    struct probe probe = {
        .span = {ot_cursor_span(index ? *index : pointer).start, ot_cursor_span(pointer).end},
        .type = ot_clang.getCursorType(bare),
        .is_pointer = true,
        .has_index = index != NULL,
        .stride = stride,
        .bytes = bytes,
        .lanes = 1,
        .mode = mode};
    unsigned space = ot_pointee_space(ot_cursor_type(bare));
    /* A vector that is loaded this way need only be aligned as its lanes are. */
    while (space == IN_GLOBAL &&
           ot_pointee_bytes(ot_cursor_type(pointer)) % lowering->model->granule)
        lowering->model->granule /= 2;
    add_probe(lowering, &probe, space);
}

static void insert(struct lowering *lowering, uint32_t offset, const char *string)
{
    ot_edits_replace(&lowering->edits, (struct span){offset, offset}, string);
}

void ot_probe_call(struct lowering *lowering, CXCursor call)
{
    if (!lowering->frame.is_first)
        return;
    if (ot_clang.Cursor_getNumArguments(call) > 0)
        insert(lowering, ot_cursor_span(ot_clang.Cursor_getArgument(call, 0)).start, "ot_arena, ");
    else
        insert(lowering, ot_cursor_span(call).end - 1, "ot_arena");
}

static uint32_t find_in_text(const struct lowering *lowering, uint32_t offset, const char *letters)
{
    return offset + (uint32_t)strcspn(lowering->text + offset, letters);
}

/* A function that the kernel calls takes the arena too. The others go. */
static void edit_function(struct lowering *lowering, CXCursor function)
{
    CXCursor definition = ot_clang.getCursorDefinition(function);
    if (ot_clang.Cursor_isNull(definition))
        return;
    uint32_t *seen = index_map_at(&lowering->inlined_functions, ot_cursor_offset(definition));
    uint32_t start = find_in_text(lowering, ot_cursor_offset(function), "(") + 1;
    if (seen && *seen == NO_INDEX && ot_clang.isCursorDefinition(function))
        ot_edits_replace(&lowering->edits, ot_cursor_span(function), "");
    else if (!seen || *seen == NO_INDEX)
        return;
    else if (ot_clang.Cursor_getNumArguments(function) > 0)
        insert(lowering, start, ARENA_PARAMETER ", ");
    else
        ot_edits_replace(&lowering->edits, (struct span){start, find_in_text(lowering, start, ")")},
                         ARENA_PARAMETER);
}

/* A parameter may be const, so a variable of its name points to the copy. */
static void redirect_arguments(struct lowering *lowering, CXCursor kernel)
{
    struct text variables = {0};
    for (uint32_t i = 0; i < lowering->model->arguments.count; i++) {
        CXCursor parameter = ot_clang.Cursor_getArgument(kernel, i);
        char name[CURSOR_NAME_BYTES];
        ot_cursor_name(parameter, name);
        if (!lowering->model->arguments.items[i].is_global || !*name)
            continue;
        insert(lowering, ot_cursor_offset(parameter), "ot_given_");
        ot_text_printf(&variables,
                       "ulong ot_offset%u = ((__global ulong *)ot_arena)[%u];\n"
                       "__typeof__(ot_given_%s) %s = ot_offset%u ? (__global void *)(ot_arena + "
                       "ot_offset%u) : (__global void *)ot_given_%s;\n",
                       i, i + 2, name, name, i, i, name);
    }
    insert(lowering, ot_cursor_span(ot_cursor_last_operand(kernel)).start + 1,
           ot_text_string(&variables));
    lowering->edits.strings.failed |= variables.failed;
    ot_text_release(&variables);
}

char *ot_probe_source(struct lowering *lowering, const cursor_list *declarations, CXCursor kernel)
{
    if (lowering->model->arguments.count > MAX_OBSERVED_ARGUMENTS)
        return NULL;
    for (uint32_t i = 0; i < declarations->count; i++)
        if (declarations->items[i].kind == CXCursor_FunctionDecl)
            edit_function(lowering, declarations->items[i]);
    redirect_arguments(lowering, kernel);
    struct text source = {0};
    ot_text_printf(&source,
                   "#define OT_GRANULE %u\n#define OT_SPARE %d\n#define OT_DATA %d\n"
                   "#define OT_MAPS %d\n%s",
                   lowering->model->granule, ARENA_SPARE_OFFSET, ARENA_DATA_OFFSET, ARENA_MAPS,
                   prelude);
    ot_edits_apply(&lowering->edits, lowering->text, &source);
    return ot_text_take(&source);
}
