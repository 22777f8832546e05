#include "codegen/nest.h"

#include "core/arithmetic.h"
#include "core/diagnostic.h"

#include <inttypes.h>
#include <string.h>

enum { STRIDED_LOAD_COST = 16, MOST_COST = 1 << 20, PREFETCHED_BYTES = 6144 };

/* A smaller output is likely to be read again while a cache still holds it. */
#define PAST_CACHE_BYTES (INT64_C(8) << 20)

static void find_axes(struct nest *nest, const struct node *product)
{
    const struct body *body = nest->body;
    struct cuts cuts = ot_cuts_of_space(body->elements);
    struct layout along = ot_layout_along(body->elements, body->length, body->inner);
    ot_cuts_add(&cuts, &along);
    if (product) {
        const struct geometry *result = &result_view(nest->printer.graph, product)->geometry;
        struct layout rows = ot_layout_along(body->elements, result->shape[result->rank - 1], 1);
        ot_cuts_add(&cuts, &rows);
    }
    for (uint32_t i = 0; i < body->accesses.count; i++)
        ot_cuts_add(&cuts, &body->accesses.items[i].layout);
    nest->rank = cuts.count - 1;
    for (int axis = 0; axis < nest->rank; axis++) {
        nest->sizes[axis] = cuts.at[axis + 1] / cuts.at[axis];
        if (ot_layout_stride_at(&along, cuts.at[axis]))
            nest->reduced |= 1U << axis;
        for (uint32_t i = 0; i < body->accesses.count; i++) {
            struct nest_access *access = &nest->accesses[i];
            access->strides[axis] =
                ot_layout_stride_at(&body->accesses.items[i].layout, cuts.at[axis]);
            access->axes |= (access->strides[axis] ? 1U : 0) << axis;
        }
    }
}

static int own_cost(const struct nest *nest, const struct value *value)
{
    switch (value->kind) {
    case VALUE_APPLY:
        return ot_primitive_cost((enum primitive)value->code, value->type);
    case VALUE_LOAD:
        return value->operand_count ? STRIDED_LOAD_COST : 1;
    case VALUE_CONSTANT:
    case VALUE_SCALAR:
        return 0;
    case VALUE_REDUCE:
        return value->code == OP_REDUCE
                   ? 2 * (int)combiner_length(&nest->printer.graph->nodes.items[value->subject])
                   : 2;
    default:
        return 2;
    }
}

static void analyse_values(struct nest *nest)
{
    const struct body *body = nest->body;
    for (uint32_t i = 0; i < body->values.count; i++) {
        const struct value *value = &body->values.items[i];
        struct nest_value *info = &nest->values[i];
        if (value->kind == VALUE_LOAD || value->kind == VALUE_INDEX)
            info->axes = nest->accesses[value->subject].axes;
        info->level = value->level;
        info->cost = own_cost(nest, value);
        if (value->kind == VALUE_LOAD) {
            struct nest_access *access = &nest->accesses[value->subject];
            access->is_read_whole = !value->operand_count;
            info->cost = access->strides[0] > 1 ? STRIDED_LOAD_COST : info->cost;
        }
        for (int k = 0; k < value->operand_count; k++) {
            const struct nest_value *operand = &nest->values[value->operands[k]];
            info->axes |= operand->axes;
            if (operand->axes & nest->reduced)
                info->cost = (int)min_i64(info->cost + operand->cost, MOST_COST);
        }
        if (value->kind == VALUE_REDUCE) {
            info->axes = ((1U << nest->rank) - 1) & ~nest->reduced;
            nest->passes = info->level > nest->passes ? info->level : nest->passes;
        }
    }
    for (uint32_t i = 0; i < body->stores.count; i++) {
        int level = nest->values[body->stores.items[i].value].level;
        nest->accesses[body->stores.items[i].access].is_stored = true;
        if (ot_nest_stores_elements(nest, &body->stores.items[i]) && level >= nest->passes)
            nest->passes = level + 1;
    }
}

static bool check_f64(const struct target *target, const struct body *body)
{
    for (uint32_t i = 0; !target->has_f64 && i < body->values.count; i++)
        if (body->values.items[i].type == OPTRACE_F64)
            return ot_fail(FAIL_DTYPE, "this device has no f64 arithmetic");
    return true;
}

bool ot_generate_fused(const struct target *target, const struct graph *graph,
                       const struct body *body, const struct node *product, struct section *section)
{
    struct nest nest = {.body = body};
    nest.values = ot_alloc_zeroed(body->values.count, sizeof *nest.values);
    nest.accesses = ot_alloc_zeroed(body->accesses.count, sizeof *nest.accesses);
    bool ok = nest.values && nest.accesses && check_f64(target, body);
    if (ok) {
        ot_printer_init(&nest.printer, target, graph, section);
        nest.printer.spare_parameter_bytes = target->parameter_bytes -
                                             ot_body_parameter_bytes(body) -
                                             (product ? PRODUCT_PARAMETER_BYTES : 0);
        nest.guarded = ot_guarding_handler(&nest.printer.handler);
        find_axes(&nest, product);
        analyse_values(&nest);
        if (product)
            ot_print_product(&nest, product);
        else
            ok = target->loops == LOOPS_CPU ? ot_print_cpu_loops(&nest) : ot_print_gpu_loops(&nest);
        ok = ot_printer_finish(&nest.printer) && ok;
    }
    ot_free(nest.values);
    ot_free(nest.accesses);
    return ok;
}

bool ot_nest_size_is_literal(const struct nest *nest, int axis)
{
    return axis + 1 < nest->rank &&
           nest->printer.graph->literal_sizes & size_bit(nest->sizes[axis]);
}

bool ot_nest_has_tail(const struct nest *nest)
{
    const struct graph *graph = nest->printer.graph;
    bool is_fixed =
        graph->traced && (!graph->varies || ot_nest_size_is_literal(nest, nest->lane_axis));
    return nest->lanes > 1 && (nest->sizes[nest->lane_axis] % nest->lanes || !is_fixed);
}

optrace_dtype ot_nest_dtype(const struct nest *nest, uint32_t access)
{
    uint32_t storage = nest->body->accesses.items[access].storage;
    return storage == NO_INDEX ? OPTRACE_I64 : nest->printer.graph->storages.items[storage].dtype;
}

bool ot_nest_is_aligned(const struct nest *nest, uint32_t access)
{
    const struct body_access *source = &nest->body->accesses.items[access];
    bool is_aligned =
        nest->printer.graph->storages.items[source->storage].anchored && source->layout.offset == 0;
    for (int axis = 0; axis < nest->rank; axis++)
        is_aligned &=
            axis == nest->lane_axis || nest->accesses[access].strides[axis] % nest->lanes == 0;
    return is_aligned;
}

int64_t ot_nest_cost(const struct nest *nest)
{
    int64_t cost = 2 * (int64_t)nest->body->stores.count;
    for (uint32_t i = 0; i < nest->body->values.count; i++)
        if (nest->values[i].axes)
            cost += own_cost(nest, &nest->body->values.items[i]);
    return cost;
}

bool ot_nest_stores_elements(const struct nest *nest, const struct body_store *store)
{
    return !nest->reduced || nest->accesses[store->access].axes & nest->reduced;
}

bool ot_nest_passes_cache(const struct nest *nest, uint32_t access)
{
    int64_t bytes = nest->body->elements * dtype_bytes(ot_nest_dtype(nest, access));
    return !nest->body->accesses.items[access].is_loaded &&
           !has_shape(&nest->printer, LOOP_CACHED) &&
           (bytes >= PAST_CACHE_BYTES || has_shape(&nest->printer, LOOP_LARGE));
}

/* Going past the cache saves reading the old line, but only for whole lines. */
bool ot_nest_stores_past_cache(const struct nest *nest, const struct body_store *store)
{
    return ot_nest_stores_elements(nest, store) && ot_nest_passes_cache(nest, store->access) &&
           nest->lanes * dtype_bytes(ot_nest_dtype(nest, store->access)) >= 32 &&
           nest->accesses[store->access].strides[nest->lane_axis] == 1;
}

bool ot_nest_reduces_in_pass(const struct nest *nest, uint32_t value, int pass)
{
    return nest->body->values.items[value].kind == VALUE_REDUCE &&
           nest->values[value].level == pass + 1;
}

static struct phrase stride_name(struct nest *nest, uint32_t access, int axis)
{
    int64_t stride = nest->accesses[access].strides[axis];
    for (uint32_t earlier = 0; earlier < access; earlier++)
        if (nest->accesses[earlier].strides[axis] == stride)
            return nest->accesses[earlier].stride_names[axis];
    if (axis && stride == nest->sizes[0])
        return nest->size_names[0];
    return ot_print_stride(&nest->printer, stride);
}

void ot_nest_declare(struct nest *nest)
{
    const struct body *body = nest->body;
    struct printer *printer = &nest->printer;
    for (int axis = 0; axis < nest->rank; axis++)
        nest->size_names[axis] = ot_nest_size_is_literal(nest, axis)
                                     ? ot_phrase("%" PRId64, nest->sizes[axis])
                                     : ot_print_size(printer, nest->sizes[axis]);
    for (uint32_t i = 0; i < body->accesses.count; i++) {
        const struct body_access *source = &body->accesses.items[i];
        struct nest_access *access = &nest->accesses[i];
        if (source->storage == NO_INDEX)
            access->base = ot_print_size(printer, source->layout.offset);
        else if (source->is_loaded || access->is_stored)
            access->base = ot_print_pointer(printer, source->storage, source->layout.offset,
                                            access->is_stored);
        for (int axis = 0; axis < nest->rank; axis++)
            access->stride_names[axis] = stride_name(nest, i, axis);
        for (int axis = 0; source->picked && axis < source->picked->rank; axis++) {
            access->picked[axis].size = ot_print_size(printer, source->picked->shape[axis]);
            access->picked[axis].stride = ot_print_stride(printer, source->picked->strides[axis]);
        }
        if (source->indexed_size && !source->picked) {
            access->indexed_size = ot_print_size(printer, source->indexed_size);
            access->indexed_stride = ot_print_stride(printer, source->indexed_stride);
        }
    }
}

void ot_nest_print_position(struct nest *nest, const int *axes, const int64_t *steps,
                            uint32_t divided, int count)
{
    const char *type = ot_index_type_name(&nest->printer);
    for (int k = 0; k + 1 < count; k++) {
        int axis = axes[k];
        struct phrase divisor = divided >> axis & 1 ? ot_print_size(&nest->printer, steps[axis])
                                                    : nest->size_names[axis];
        ot_print_line(&nest->printer, "%s i%d = rest %% %s; rest /= %s;", type, axis,
                      divisor.string, divisor.string);
    }
    if (count)
        ot_print_line(&nest->printer, "%s i%d = rest;", type, axes[count - 1]);
}

void ot_nest_open_reduced_axes(struct nest *nest, int except)
{
    for (int axis = nest->rank - 1; axis >= 0; axis--)
        if (nest_reduces_axis(nest, axis) && axis != except)
            ot_print_open(&nest->printer, "for (%s i%d = 0; i%d < %s; i%d++)",
                          ot_index_type_name(&nest->printer), axis, axis,
                          nest->size_names[axis].string, axis);
}

struct text ot_nest_address(const struct nest *nest, uint32_t index)
{
    const struct nest_access *access = &nest->accesses[index];
    struct text address = {0};
    ot_text_add(&address, access->base.string);
    for (int axis = nest->rank - 1; axis >= 0; axis--) {
        if (access->strides[axis] == 1)
            ot_text_printf(&address, " + i%d", axis);
        else if (access->strides[axis])
            ot_text_printf(&address, " + i%d * %s", axis, access->stride_names[axis].string);
    }
    return address;
}

void ot_nest_release_address(struct nest *nest, struct text *address)
{
    nest->printer.code.failed |= address->failed;
    ot_text_release(address);
}

void ot_nest_prefetch_run(struct nest *nest, const char *address, optrace_dtype dtype)
{
    struct printer *printer = &nest->printer;
    bool is_large = nest->body->elements * dtype_bytes(dtype) >= PAST_CACHE_BYTES ||
                    has_shape(printer, LOOP_LARGE);
    if (printer->target->loops == LOOPS_CPU && is_large && !has_shape(printer, LOOP_CACHED))
        ot_print_line(printer, "PREFETCH_FAR(%s + %d);", address,
                      (int)(PREFETCHED_BYTES / dtype_bytes(dtype)));
}

static int lanes_of(const struct nest *nest, uint32_t axes)
{
    return axes >> nest->lane_axis & 1 ? nest->lanes : 1;
}

static struct lanes_in_memory lanes_at(struct nest *nest, uint32_t access, uint32_t axes,
                                       const struct text *address, const struct phrase *staged)
{
    struct lanes_in_memory at = {ot_nest_dtype(nest, access), staged->string, lanes_of(nest, axes),
                                 "1", NULL};
    if (!*staged->string) {
        at.pointer = ot_text_string(address);
        at.stride = nest->accesses[access].stride_names[nest->lane_axis].string;
        at.count = nest->lane_count;
    }
    return at;
}

/* A lane that does not exist repeats the last one, as in a load. */
static struct scalar print_index(struct printer *printer, const struct lanes_in_memory *at)
{
    struct scalar_handler *handler = &printer->handler;
    struct scalar first = ot_print_value(printer, OPTRACE_I64, 1, "%s", at->pointer);
    if (at->lanes == 1)
        return first;
    struct scalar lane = ot_print_lane_numbers(printer, OPTRACE_I64, at->lanes);
    if (at->count) {
        struct scalar last = ot_print_value(printer, OPTRACE_I64, 1, "%s - 1", at->count);
        struct scalar exists = APPLY(handler, LT, lane, last);
        lane = APPLY(handler, SELECT, exists, lane, last);
    }
    struct scalar stride = ot_print_value(printer, OPTRACE_I64, 1, "%s", at->stride);
    return APPLY(handler, ADD, first, APPLY(handler, MUL, lane, stride));
}

static struct scalar print_access(struct nest *nest, uint32_t index, const struct scalar *operands)
{
    const struct value *value = &nest->body->values.items[index];
    const struct nest_access *access = &nest->accesses[value->subject];
    struct text address = ot_nest_address(nest, value->subject);
    struct lanes_in_memory at =
        lanes_at(nest, value->subject, nest->values[index].axes, &address, &access->loaded_from);
    struct scalar result;
    if (value->kind == VALUE_INDEX)
        result = print_index(&nest->printer, &at);
    else if (value->operand_count)
        result = ot_print_indirect_load(
            &nest->printer, &at, operands[0], access->indexed_size.string,
            access->indexed_stride.string,
            ot_print_fault_slot(&nest->printer, (uint32_t)value->constant.whole).string);
    else
        result = ot_print_load(&nest->printer, &at);
    ot_nest_release_address(nest, &address);
    return result;
}

static struct scalar print_value(struct nest *nest, uint32_t index)
{
    const struct value *value = &nest->body->values.items[index];
    struct printer *printer = &nest->printer;
    struct scalar_handler *handler = &nest->guarded.base;
    if (nest->values[index].was_held)
        return ot_print_value(printer, value->type, nest->lanes, "h%u[j]", index);
    if (value->kind == VALUE_LOAD && nest->body->accesses.items[value->subject].picked)
        return ot_print_pick(nest, index);
    struct scalar operands[MAX_OPERANDS] = {0};
    for (int k = 0; k < value->operand_count; k++)
        operands[k] = ot_nest_value(nest, value->operands[k]);
    switch (value->kind) {
    case VALUE_CONSTANT:
        return handler->constant(handler, value->type, value->constant);
    case VALUE_SCALAR:
        return ot_print_value(
            printer, value->type, 1, "%s%s", value->type == OPTRACE_BOOL ? "-" : "",
            ot_print_scalar(printer, value->subject, (optrace_dtype)value->code).string);
    case VALUE_CAST:
        return handler->cast(handler, operands[0], (optrace_dtype)value->code);
    case VALUE_APPLY:
        return handler->apply(handler, (enum primitive)value->code, operands);
    default: /* A reduction is defined by the loop shape before anything asks for it. */
        return print_access(nest, index, operands);
    }
}

void ot_nest_define(struct nest *nest, uint32_t value, struct scalar printed)
{
    struct nest_value *info = &nest->values[value];
    info->printed = printed;
    info->printed_depth = nest->printer.depth;
    if (info->is_held && !info->was_held)
        ot_print_line(&nest->printer, "h%u[j] = %s;", value,
                      ot_print_operand(&nest->printer, printed, nest->lanes).string);
}

struct scalar ot_nest_value(struct nest *nest, uint32_t value)
{
    if (!nest->values[value].printed.lanes)
        ot_nest_define(nest, value, print_value(nest, value));
    return nest->values[value].printed;
}

void ot_nest_print_invariants(struct nest *nest, uint32_t axes, int level)
{
    for (uint32_t i = 0; i < nest->body->values.count; i++)
        if (!(nest->values[i].axes & axes) && nest->values[i].level <= level)
            ot_nest_value(nest, i);
}

void ot_nest_print_stores(struct nest *nest, bool elements, const char *guard)
{
    const struct body *body = nest->body;
    for (uint32_t i = 0; i < body->stores.count; i++)
        if (ot_nest_stores_elements(nest, &body->stores.items[i]) == elements)
            ot_nest_value(nest, body->stores.items[i].value);
    if (guard)
        ot_print_open(&nest->printer, "if (%s)", guard);
    for (uint32_t i = 0; i < body->stores.count; i++) {
        const struct body_store *store = &body->stores.items[i];
        if (ot_nest_stores_elements(nest, store) != elements)
            continue;
        struct text address = ot_nest_address(nest, store->access);
        const struct nest_access *access = &nest->accesses[store->access];
        struct lanes_in_memory to =
            lanes_at(nest, store->access, access->axes, &address, &access->stored_to);
        ot_print_store(&nest->printer, &to, nest->values[store->value].printed,
                       !*access->stored_to.string && ot_nest_stores_past_cache(nest, store));
        ot_nest_release_address(nest, &address);
    }
    if (guard)
        ot_nest_close(nest);
}

void ot_nest_close(struct nest *nest)
{
    ot_print_close(&nest->printer);
    for (uint32_t i = 0; i < nest->body->values.count; i++)
        if (nest->values[i].printed_depth > nest->printer.depth)
            nest->values[i].printed.lanes = 0;
}
