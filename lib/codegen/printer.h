/* Prints one section. As a scalar op handler it prints each op as a line "tN = ...".
 * With CPU loops a value of several lanes is an OpenCL vector. With GPU loops it is a short array,
 * and all else is plain C too, so that only the prelude tells OpenCL C from CUDA C. */
#ifndef OT_CODEGEN_PRINTER_H
#define OT_CODEGEN_PRINTER_H

#include "codegen/section.h"
#include "codegen/snippet.h"

struct printer {
    struct scalar_handler handler;
    const struct target *target;
    const struct graph *graph;
    struct section *section;
    optrace_dtype index_type;
    int spare_parameter_bytes; /* for sizes */
    struct text code;
    int depth;
    uint32_t temporaries;
};

/* A short piece of code, returned by value. */
struct phrase {
    char string[64];
};

struct phrase ot_phrase(const char *format, ...) PRINTF_LIKE(1, 2);

/* Where lane 0 of a value lies in memory, and how the other lanes follow it. */
struct lanes_in_memory {
    optrace_dtype dtype;
    const char *pointer;
    int lanes;
    const char *stride;
    const char *count; /* of the lanes that exist; null if all do */
};

/* Whether every lane exists, and they are neighbours. */
bool ot_is_whole_vector(const struct lanes_in_memory *at);

void ot_printer_init(struct printer *printer, const struct target *target,
                     const struct graph *graph, struct section *section);
/* Wraps the code in a function, names it and releases the printer. */
bool ot_printer_finish(struct printer *printer);

/* The spaces that start a line. */
const char *ot_print_margin(const struct printer *printer);
void ot_print_line(struct printer *printer, const char *format, ...) PRINTF_LIKE(2, 3);
void ot_print_open(struct printer *printer, const char *format, ...) PRINTF_LIKE(2, 3);
void ot_print_close(struct printer *printer);
/* Includes a snippet, and gives the name of its function. */
struct phrase ot_print_helper(struct printer *printer, struct snippet_use use);
struct phrase ot_helper_name(const struct snippet_use *use);

/* These add a parameter, and give the code that stands for it. */
struct phrase ot_print_pointer(struct printer *printer, uint32_t storage, int64_t offset,
                               bool written);
struct phrase ot_print_size(struct printer *printer, int64_t value);
/* 0 and 1 are literals. */
struct phrase ot_print_stride(struct printer *printer, int64_t value);
struct phrase ot_print_scalar(struct printer *printer, uint32_t scalar, optrace_dtype dtype);

const char *ot_value_type_name(optrace_dtype type);
const char *ot_memory_type_name(optrace_dtype dtype);
const char *ot_parameter_type_name(const struct section_parameter *parameter);
const char *ot_index_type_name(const struct printer *printer);
/* "k" or "s" and a hash of the text. */
void ot_name_by_hash(char name[KERNEL_NAME_BYTES], char prefix, const struct text *text);

/* In expression.c. */
extern const struct scalar_handler ot_printing_handler;
struct phrase ot_print_type(const struct printer *printer, optrace_dtype type, int lanes);
/* The value as an operand of an expression that has `lanes` lanes. */
struct phrase ot_print_operand(const struct printer *printer, struct scalar value, int lanes);
/* Defines a new temporary. */
struct scalar ot_print_value(struct printer *printer, optrace_dtype type, int lanes,
                             const char *format, ...) PRINTF_LIKE(4, 5);
/* Changes a temporary, such as an accumulator. */
void ot_print_assign(struct printer *printer, struct scalar variable, struct scalar value);
struct scalar ot_print_widened(struct printer *printer, struct scalar value, int lanes);
struct scalar ot_print_lane_numbers(struct printer *printer, optrace_dtype type, int lanes);
/* The function "from_half" or "to_half". */
struct phrase ot_print_half_helper(struct printer *printer, const char *name, int lanes);

/* In memory_ops.c. A missing lane loads as a copy of the last one, so it is an ordinary value. */
struct scalar ot_print_load(struct printer *printer, const struct lanes_in_memory *from);
struct scalar ot_print_indirect_load(struct printer *printer, const struct lanes_in_memory *from,
                                     struct scalar index, const char *size, const char *stride,
                                     const char *fault);
/* Where the kernel notes the bad index of a load; `scalar` is its node's. */
struct phrase ot_print_fault_slot(struct printer *printer, uint32_t scalar);
/* A float becomes NaN where its index was not inside. */
struct scalar ot_print_nan_outside(struct printer *printer, struct scalar value,
                                   struct scalar is_inside);
/* Each lane has an offset of its own, which is in range. */
struct scalar ot_print_scattered_load(struct printer *printer, optrace_dtype dtype,
                                      const char *pointer, struct scalar offset);
void ot_print_store(struct printer *printer, const struct lanes_in_memory *to, struct scalar value,
                    bool past_cache);

enum { MOST_MARGIN = 32 };

static inline int margin_width(const struct printer *printer)
{
    return printer->depth < MOST_MARGIN / 4 ? 4 * printer->depth : MOST_MARGIN;
}

static inline bool prints_vectors(const struct printer *printer, int lanes)
{
    return lanes > 1 && printer->target->loops == LOOPS_CPU;
}

#endif
