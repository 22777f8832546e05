/* A section's lines, helpers and parameters. */
#include "codegen/printer.h"

#include "core/c_locale.h"
#include "core/hash_table.h"

#include <inttypes.h>
#include <string.h>

enum { USUAL_CODE_BYTES = 1000 };

struct phrase ot_phrase(const char *format, ...)
{
    struct phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    ot_vsnprintf(phrase.string, sizeof phrase.string, format, arguments);
    va_end(arguments);
    return phrase;
}

/* A bool is 0 or -1 in an int, which is what comparing float vectors gives. */
const char *ot_value_type_name(optrace_dtype type)
{
    static const char *const names[DTYPE_COUNT] = {"float", "double", "float", "int",
                                                   "long",  "uchar",  "int"};
    return names[type];
}

const char *ot_memory_type_name(optrace_dtype dtype)
{
    if (dtype == OPTRACE_F16)
        return "ushort";
    return dtype == OPTRACE_BOOL ? "uchar" : ot_value_type_name(dtype);
}

const char *ot_parameter_type_name(const struct section_parameter *parameter)
{
    bool is_buffer = parameter->kind == PARAMETER_BUFFER;
    return ot_memory_type_name(is_buffer ? parameter->dtype : dtype_computed(parameter->dtype));
}

const char *ot_index_type_name(const struct printer *printer)
{
    return ot_value_type_name(printer->index_type);
}

void ot_printer_init(struct printer *printer, const struct target *target,
                     const struct graph *graph, struct section *section)
{
    *printer = (struct printer){.handler = ot_printing_handler,
                                .target = target,
                                .graph = graph,
                                .section = section,
                                .index_type = OPTRACE_I64,
                                .spare_parameter_bytes = target->parameter_bytes / 2,
                                .depth = 1};
    printer->code.failed = !ARRAY_RESERVE(printer->code.bytes, USUAL_CODE_BYTES);
    ot_text_add(&printer->code,
                target->dialect == DIALECT_CUDA ? "{\n" : "{\n#pragma OPENCL FP_CONTRACT OFF\n");
}

const char *ot_print_margin(const struct printer *printer)
{
    static const char spaces[MOST_MARGIN + 1] = "                                ";
    return spaces + MOST_MARGIN - margin_width(printer);
}

static void print_line(struct printer *printer, const char *ending, const char *format,
                       va_list arguments)
{
    ot_text_add(&printer->code, ot_print_margin(printer));
    ot_text_vprintf(&printer->code, format, arguments);
    ot_text_add(&printer->code, ending);
}

void ot_print_line(struct printer *printer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(printer, "\n", format, arguments);
    va_end(arguments);
}

void ot_print_open(struct printer *printer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(printer, " {\n", format, arguments);
    va_end(arguments);
    printer->depth++;
}

void ot_print_close(struct printer *printer)
{
    printer->depth--;
    ot_print_line(printer, "}");
}

struct phrase ot_print_helper(struct printer *printer, struct snippet_use use)
{
    printer->code.failed |= !ot_snippet_list_add(&printer->section->helpers, &use);
    return ot_helper_name(&use);
}

struct phrase ot_helper_name(const struct snippet_use *use)
{
    const char *bar = use->type ? "_" : "", *type = use->type ? use->type : "";
    struct phrase name =
        use->rows ? ot_phrase("ot_%s%dx%d%s%s", use->name, use->rows, use->vectors, bar, type)
                  : ot_phrase("ot_%s%s%s", use->name, bar, type);
    return use->lanes > 1 ? ot_phrase("%s%d", name.string, use->lanes) : name;
}

static struct phrase parameter_name(const struct section *section, uint32_t index)
{
    static const char letters[] = {[PARAMETER_BUFFER] = 'p',
                                   [PARAMETER_OFFSET] = 'o',
                                   [PARAMETER_SCALAR] = 's',
                                   [PARAMETER_SIZE] = 'n'};
    return ot_phrase("%c%u", letters[section->parameters.items[index].kind], index);
}

/* Sizes are not merged: two that are equal now may differ in the next graph. */
static struct phrase add_parameter(struct printer *printer, struct section_parameter wanted)
{
    struct section *section = printer->section;
    for (uint32_t i = 0; wanted.kind != PARAMETER_SIZE && i < section->parameters.count; i++) {
        struct section_parameter *known = &section->parameters.items[i];
        if (known->kind == wanted.kind && known->source == wanted.source &&
            known->dtype == wanted.dtype && known->value == wanted.value) {
            known->written |= wanted.written;
            return parameter_name(section, i);
        }
    }
    if (ARRAY_PUSH(section->parameters, wanted))
        return parameter_name(section, section->parameters.count - 1);
    printer->code.failed = true;
    return (struct phrase){""};
}

struct phrase ot_print_pointer(struct printer *printer, uint32_t storage, int64_t offset,
                               bool written)
{
    const struct graph_storage *info = &printer->graph->storages.items[storage];
    struct phrase pointer = add_parameter(
        printer,
        (struct section_parameter){
            .kind = PARAMETER_BUFFER, .dtype = info->dtype, .source = storage, .written = written});
    /* A temporary gets its place in a buffer later. */
    if (info->anchored && offset == 0 && !storage_is_temporary(info))
        return pointer;
    struct phrase shift =
        add_parameter(printer, (struct section_parameter){.kind = PARAMETER_OFFSET,
                                                          .dtype = OPTRACE_I64,
                                                          .source = storage,
                                                          .value = offset - info->origin,
                                                          .is_fixed = !info->external});
    return ot_phrase("%s + %s", pointer.string, shift.string);
}

struct phrase ot_print_size(struct printer *printer, int64_t value)
{
    printer->spare_parameter_bytes -= (int)dtype_bytes(printer->index_type);
    if (printer->spare_parameter_bytes < 0)
        return ot_phrase("(%s)%" PRId64, ot_index_type_name(printer), value);
    return add_parameter(printer, (struct section_parameter){.kind = PARAMETER_SIZE,
                                                             .dtype = printer->index_type,
                                                             .value = value});
}

struct phrase ot_print_stride(struct printer *printer, int64_t value)
{
    return value <= 1 ? ot_phrase("%" PRId64, value) : ot_print_size(printer, value);
}

struct phrase ot_print_scalar(struct printer *printer, uint32_t scalar, optrace_dtype dtype)
{
    return add_parameter(printer,
                         (struct section_parameter){.kind = PARAMETER_SCALAR,
                                                    .dtype = dtype,
                                                    .source = scalar,
                                                    .from = printer->graph->scalars.items[scalar]});
}

void ot_name_by_hash(char name[KERNEL_NAME_BYTES], char prefix, const struct text *text)
{
    XXH128_hash_t hash = XXH3_128bits(ot_text_string(text), text->bytes.count);
    *name++ = prefix;
    for (int shift = 60; shift >= 0; shift -= 4) {
        *name++ = "0123456789abcdef"[hash.high64 >> shift & 15];
        *name++ = "0123456789abcdef"[hash.low64 >> shift & 15];
    }
    *name = '\0';
}

static void print_signature(const struct printer *printer, struct text *out)
{
    const struct section *section = printer->section;
    ot_text_add(out, "(");
    for (uint32_t i = 0; i < section->parameters.count; i++) {
        const struct section_parameter *parameter = &section->parameters.items[i];
        const char *type = ot_parameter_type_name(parameter);
        if (parameter->kind == PARAMETER_BUFFER)
            ot_text_printf(out, "GLOBAL %s%s *RESTRICT ", parameter->written ? "" : "const ", type);
        else
            ot_text_printf(out, "%s ", type);
        ot_text_printf(out, "%s, ", parameter_name(section, i).string);
    }
    ot_text_printf(out, "%s%s%s group)\n", section->may_fault ? "GLOBAL long *fault, " : "",
                   section->local_bytes ? "LOCAL long *scratch, " : "",
                   ot_index_type_name(printer));
}

bool ot_printer_finish(struct printer *printer)
{
    struct section *section = printer->section;
    struct text function = {0};
    function.failed =
        !ARRAY_RESERVE(function.bytes, printer->code.bytes.count + USUAL_CODE_BYTES / 4);
    print_signature(printer, &function);
    ot_text_printf(&function, "%s}\n", ot_text_string(&printer->code));
    ot_name_by_hash(section->name, 's', &function);
    function.failed |= printer->code.failed;
    section->source = ot_text_take(&function);
    ot_text_release(&printer->code);
    return section->source;
}

void ot_section_release(struct section *section)
{
    ot_free(section->source);
    ARRAY_RELEASE(section->parameters);
    ARRAY_RELEASE(section->helpers.uses);
}
