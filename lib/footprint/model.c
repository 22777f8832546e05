/* Makes the model of one kernel of a source. */
#include "footprint/lowering.h"

#include "core/diagnostic.h"
#include "footprint/observation.h"

#include <string.h>

enum { MAX_FOLLOWED_ARGUMENT_BYTES = 1024 };

struct unpacking {
    struct lowering *lowering;
    struct lvalue whole;
    uint32_t argument;
    int64_t offset;
    node_ref stores;
};

static void unpack(struct unpacking *unpacking, CXType type);

static enum CXVisitorResult unpack_field(CXCursor field, CXClientData data)
{
    struct unpacking *unpacking = data;
    int64_t offset = unpacking->offset;
    unpacking->offset += ot_clang.Cursor_getOffsetOfField(field) / 8;
    unpack(unpacking, ot_cursor_type(field));
    unpacking->offset = offset;
    return CXVisit_Continue;
}

static void unpack_scalar(struct unpacking *unpacking, struct type type)
{
    struct lowering *lowering = unpacking->lowering;
    struct lvalue part = unpacking->whole;
    part.type = type;
    part.address = ot_node_offset(lowering, part.address,
                                  ot_node_number(lowering, ot_long_type, unpacking->offset), 1);
    node_ref value =
        ot_node(lowering, (struct model_node){.operation = DO_ARGUMENT,
                                              .type = type,
                                              .number = (int64_t)unpacking->argument << 32 |
                                                        unpacking->offset});
    unpacking->stores =
        ot_node_sequence(lowering, unpacking->stores, ot_lvalue_store(lowering, &part, value));
}

/* Stores each number of an argument that is passed by value. */
static void unpack(struct unpacking *unpacking, CXType type)
{
    struct type lowered = ot_lower_type(unpacking->lowering, type);
    int64_t offset = unpacking->offset;
    if (offset >= MAX_FOLLOWED_ARGUMENT_BYTES)
        return;
    if (type.kind == CXType_Record) {
        ot_clang.Type_visitFields(type, unpack_field, unpacking);
    } else if (type.kind == CXType_ConstantArray || type.kind == CXType_ExtVector) {
        for (long long i = 0; i < ot_clang.getNumElements(type); i++) {
            unpacking->offset = offset + i * ot_pointee_bytes(type);
            unpack(unpacking, ot_clang.getCanonicalType(ot_clang.getElementType(type)));
        }
        unpacking->offset = offset;
    } else if (lowered.kind != TYPE_OPAQUE && lowered.kind != TYPE_POINTER) {
        unpack_scalar(unpacking, lowered);
    }
}

static struct model_argument describe_argument(const struct lowering *lowering, CXType type)
{
    struct model_argument argument = {.type = ot_lower_type(lowering, type)};
    if (type.kind == CXType_Pointer || ot_type_is_array(type)) {
        unsigned space = ot_pointee_space(type);
        CXType pointee = type.kind == CXType_Pointer ? ot_clang.getPointeeType(type) : type;
        argument.is_local = space == IN_LOCAL;
        argument.is_global = space == IN_GLOBAL;
        argument.may_be_written = argument.is_global && !ot_clang.isConstQualifiedType(pointee);
    } else {
        argument.may_be_written =
            type.kind >= CXType_OCLImage1dWO && type.kind <= CXType_OCLImage3dRW;
    }
    return argument;
}

static node_ref declare_arguments(struct lowering *lowering, CXCursor kernel)
{
    struct unpacking unpacking = {.lowering = lowering};
    for (int i = 0; i < ot_clang.Cursor_getNumArguments(kernel); i++) {
        CXCursor parameter = ot_clang.Cursor_getArgument(kernel, (unsigned)i);
        CXType type = ot_cursor_type(parameter);
        if (!ARRAY_PUSH(lowering->model->arguments, describe_argument(lowering, type)))
            lowering->failure = "it is too large";
        unpacking.argument = (uint32_t)i;
        unpacking.whole = ot_lvalue_of_new_variable(lowering, type, true);
        ot_declare(lowering, parameter, &unpacking.whole);
        if (unpacking.whole.type.kind == TYPE_POINTER)
            unpack_scalar(&unpacking, unpacking.whole.type);
        else
            unpack(&unpacking, type);
    }
    return unpacking.stores;
}

static const CXCursor *find_kernel(const cursor_list *declarations, const char *name)
{
    for (uint32_t i = 0; i < declarations->count; i++) {
        CXCursor declaration = declarations->items[i];
        char spelling[CURSOR_NAME_BYTES];
        if (declaration.kind != CXCursor_FunctionDecl || !ot_clang.isCursorDefinition(declaration))
            continue;
        ot_cursor_name(declaration, spelling);
        if (strcmp(spelling, name) == 0)
            return &declarations->items[i];
    }
    return NULL;
}

static void lower_kernel(struct lowering *lowering, const cursor_list *declarations,
                         CXCursor kernel)
{
    node_ref start = declare_arguments(lowering, kernel);
    for (uint32_t i = 0; i < declarations->count; i++)
        if (declarations->items[i].kind == CXCursor_VarDecl)
            start = ot_node_sequence(lowering, start,
                                     ot_lower_declaration(lowering, declarations->items[i]));
    node_ref body = ot_lower_body(lowering, kernel).address;
    lowering->model->body = ot_node_sequence(lowering, start, body);
    if (!lowering->failure && !lowering->is_unobservable)
        lowering->model->observing_source = ot_probe_source(lowering, declarations, kernel);
}

struct kernel_model *ot_kernel_model_new(const struct kernel_source *source, const char *kernel,
                                         struct text *why_not)
{
    struct kernel_model *model = ot_alloc_zeroed(1, sizeof *model);
    if (!model || !ARRAY_PUSH(model->nodes, (struct model_node){0})) {
        ot_free(model);
        return NULL;
    }
    model->standard = source->standard;
    model->granule = MAX_GRANULE;
    struct lowering lowering = {
        .text = source->text, .model = model, .pointer_bytes = source->pointer_bytes};
    ot_clang_lock();
    cursor_list declarations = ot_cursor_children(ot_clang.getTranslationUnitCursor(source->unit));
    const CXCursor *found = find_kernel(&declarations, kernel);
    if (found)
        lower_kernel(&lowering, &declarations, *found);
    else
        lowering.failure = "its source does not define it";
    ot_clang_unlock();
    ARRAY_RELEASE(declarations);
    ot_index_map_release(&lowering.variable_of_declaration);
    ot_index_map_release(&lowering.inlined_functions);
    ot_edits_release(&lowering.edits);
    if (lowering.failure || ot_failed()) {
        ot_text_add(why_not, lowering.failure ? lowering.failure : "memory ran out");
        ot_kernel_model_free(model);
        return NULL;
    }
    if (!model->has_goto)
        ot_model_slice(model);
    return model;
}

void ot_kernel_model_free(struct kernel_model *model)
{
    if (!model)
        return;
    ARRAY_RELEASE(model->nodes);
    ARRAY_RELEASE(model->variables);
    ARRAY_RELEASE(model->arguments);
    ot_free(model->observing_source);
    ot_free(model);
}
