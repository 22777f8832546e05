/* Prints loads and stores, and the conversion between a dtype in memory and its value. */
#include "codegen/printer.h"

#include <math.h>
#include <string.h>

static struct phrase helper(struct printer *printer, const char *name,
                            const struct lanes_in_memory *at)
{
    return ot_print_helper(printer, (struct snippet_use){.name = name,
                                                         .type = ot_memory_type_name(at->dtype),
                                                         .lanes = at->lanes});
}

static struct phrase count_of(const struct lanes_in_memory *at)
{
    return at->count ? ot_phrase("%s", at->count) : ot_phrase("%d", at->lanes);
}

bool ot_is_whole_vector(const struct lanes_in_memory *at)
{
    return !at->count && strcmp(at->stride, "1") == 0;
}

/* Starts the definition of the raw elements; the caller prints the rest of its line. */
static uint32_t start_raw(struct printer *printer, const struct lanes_in_memory *at)
{
    uint32_t raw = printer->temporaries++;
    const char *type = ot_memory_type_name(at->dtype);
    ot_text_add(&printer->code, ot_print_margin(printer));
    if (at->lanes == 1)
        ot_text_printf(&printer->code, "%s t%u = ", type, raw);
    else if (prints_vectors(printer, at->lanes))
        ot_text_printf(&printer->code, "%s%d t%u = ", type, at->lanes, raw);
    else
        ot_text_printf(&printer->code, "%s t%u[%d]; ", type, raw, at->lanes);
    return raw;
}

static struct scalar decode(struct printer *printer, const struct lanes_in_memory *from,
                            uint32_t raw)
{
    int lanes = from->lanes;
    struct scalar value = {.type = dtype_computed(from->dtype), .lanes = lanes, .ref = raw};
    if (from->dtype == OPTRACE_BOOL) {
        value.type = OPTRACE_U8;
        return printer->handler.cast(&printer->handler, value, OPTRACE_BOOL);
    }
    if (from->dtype != OPTRACE_F16)
        return value;
    return ot_print_value(printer, OPTRACE_F32, lanes, "%s(%s)",
                          ot_print_half_helper(printer, "from_half", lanes).string,
                          ot_print_operand(printer, value, lanes).string);
}

struct scalar ot_print_load(struct printer *printer, const struct lanes_in_memory *from)
{
    struct text *code = &printer->code;
    uint32_t raw = start_raw(printer, from);
    if (from->lanes == 1)
        ot_text_printf(code, "*(%s);\n", from->pointer);
    else if (!prints_vectors(printer, from->lanes))
        ot_text_printf(code, "%s(t%u, %s, %s, %s);\n", helper(printer, "load_array", from).string,
                       raw, from->pointer, from->stride, count_of(from).string);
    else if (ot_is_whole_vector(from))
        ot_text_printf(code, "LOAD(%s, %d, %s);\n", ot_memory_type_name(from->dtype), from->lanes,
                       from->pointer);
    else
        ot_text_printf(code, "%s(%s, %s, %s);\n", helper(printer, "load_lanes", from).string,
                       from->pointer, from->stride, count_of(from).string);
    return decode(printer, from, raw);
}

struct phrase ot_print_fault_slot(struct printer *printer, uint32_t scalar)
{
    printer->section->may_fault = true;
    return ot_phrase("fault + %s", ot_print_scalar(printer, scalar, OPTRACE_I32).string);
}

struct scalar ot_print_nan_outside(struct printer *printer, struct scalar value,
                                   struct scalar is_inside)
{
    struct scalar_handler *handler = &printer->handler;
    if (!dtype_is_float(value.type))
        return value;
    return APPLY(handler, SELECT, is_inside, value, ot_scalar_literal(handler, value.type, NAN));
}

static struct scalar print_checked_load(struct printer *printer, const struct lanes_in_memory *from,
                                        struct scalar index, const char *size, const char *stride,
                                        const char *fault)
{
    struct phrase check = ot_print_helper(printer, (struct snippet_use){.name = "check_index"});
    struct text *code = &printer->code;
    if (index.lanes == 1) {
        index = ot_print_value(printer, OPTRACE_I64, 1, "%s(t%u, %s, %s)", check.string, index.ref,
                               size, fault);
        struct text pointer = {0};
        ot_text_printf(&pointer, "%s + t%u * %s", from->pointer, index.ref, stride);
        struct lanes_in_memory shifted = *from;
        shifted.pointer = ot_text_string(&pointer);
        struct scalar value = ot_print_load(printer, &shifted);
        code->failed |= pointer.failed;
        ot_text_release(&pointer);
        return value;
    }
    uint32_t raw = start_raw(printer, from);
    if (prints_vectors(printer, from->lanes))
        ot_text_printf(code, "%s(", helper(printer, "gather_lanes", from).string);
    else
        ot_text_printf(code, "%s(t%u, ", helper(printer, "gather_array", from).string, raw);
    ot_text_printf(code, "%s, %s, %s, t%u, %s, %s, %s);\n", from->pointer, from->stride,
                   count_of(from).string, index.ref, size, stride, fault);
    return decode(printer, from, raw);
}

struct scalar ot_print_indirect_load(struct printer *printer, const struct lanes_in_memory *from,
                                     struct scalar index, const char *size, const char *stride,
                                     const char *fault)
{
    struct scalar_handler *handler = &printer->handler;
    struct scalar value = print_checked_load(printer, from, index, size, stride, fault);
    struct scalar from_start =
        APPLY(handler, LE, ot_scalar_literal(handler, OPTRACE_I64, 0), index);
    struct scalar to_end =
        APPLY(handler, LT, index, ot_print_value(printer, OPTRACE_I64, 1, "%s", size));
    return ot_print_nan_outside(printer, value, APPLY(handler, AND, from_start, to_end));
}

struct scalar ot_print_scattered_load(struct printer *printer, optrace_dtype dtype,
                                      const char *pointer, struct scalar offset)
{
    struct lanes_in_memory from = {.dtype = dtype, .lanes = offset.lanes};
    struct text *code = &printer->code;
    uint32_t raw = start_raw(printer, &from);
    if (from.lanes == 1)
        ot_text_printf(code, "(%s)[t%u];\n", pointer, offset.ref);
    else if (prints_vectors(printer, from.lanes))
        ot_text_printf(code, "%s(%s, t%u);\n", helper(printer, "scattered_lanes", &from).string,
                       pointer, offset.ref);
    else
        ot_text_printf(code, "EACH(l, %d) t%u[l] = (%s)[t%u[l]];\n", from.lanes, raw, pointer,
                       offset.ref);
    return decode(printer, &from, raw);
}

static uint32_t encode(struct printer *printer, const struct lanes_in_memory *to,
                       struct scalar value)
{
    int lanes = to->lanes;
    if (value.lanes < lanes)
        value = ot_print_widened(printer, value, lanes);
    if (to->dtype == OPTRACE_BOOL)
        return printer->handler.cast(&printer->handler, value, OPTRACE_U8).ref;
    if (to->dtype != OPTRACE_F16)
        return value.ref;
    uint32_t raw = start_raw(printer, to);
    if (lanes > 1 && !prints_vectors(printer, lanes))
        ot_text_printf(&printer->code, "EACH(l, %d) t%u[l] = ", lanes, raw);
    ot_text_printf(&printer->code, "%s(%s);\n",
                   ot_print_half_helper(printer, "to_half", lanes).string,
                   ot_print_operand(printer, value, lanes).string);
    return raw;
}

void ot_print_store(struct printer *printer, const struct lanes_in_memory *to, struct scalar value,
                    bool past_cache)
{
    uint32_t raw = encode(printer, to, value);
    bool is_vector = prints_vectors(printer, to->lanes);
    if (to->lanes == 1)
        ot_print_line(printer, "*(%s) = t%u;", to->pointer, raw);
    else if (!is_vector || !ot_is_whole_vector(to))
        ot_print_line(printer, "%s(t%u, %s, %s, %s);",
                      helper(printer, is_vector ? "store_lanes" : "store_array", to).string, raw,
                      to->pointer, to->stride, count_of(to).string);
    else if (past_cache)
        ot_print_line(printer, "%s(t%u, %s);", helper(printer, "store_past_cache", to).string, raw,
                      to->pointer);
    else
        ot_print_line(printer, "STORE(%s, %d, t%u, %s)", ot_memory_type_name(to->dtype), to->lanes,
                      raw, to->pointer);
}
