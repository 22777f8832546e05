/* Learns from a kernel's OpenCL C source which bytes a launch reads and writes.
 *
 * libclang parses the source (expansion.c). A kernel is lowered to a small tree (lowering.c), cut
 * down to what decides its addresses (slice.c), and run on boxes of work-items at a time, with
 * integers that are affine in their ids (launch.c). */
#ifndef OT_FOOTPRINT_FOOTPRINT_H
#define OT_FOOTPRINT_FOOTPRINT_H

#include "core/region.h"
#include "core/text.h"

struct source_header {
    const char *name, *text;
};

/* What the driver's compiler is given. Only the text is required. */
struct source_build {
    const char *text, *options;
    const char *definitions; /* lines that define or undefine the driver's own macros */
    const char *extensions;  /* those of the device, with spaces between; null for all */
    const struct source_header *headers;
    uint32_t header_count;
    bool has_32_bit_addresses;
    struct text *included; /* if not null, gets the text of the files that it includes */
};

struct launch_argument {
    const void *value; /* of one that is passed by value; null if it is not known */
    size_t value_bytes;
    bool is_null; /* of a pointer */
    /* Of an image, whose pixels count as packed. All 0 if its layout is not known. */
    int64_t pixel_bytes, extent[3];
};

struct launch_shape {
    int64_t rank, offsets[3], sizes[3];
    int64_t group[3]; /* all 0 if the driver chooses */
};

/* Bytes from an argument's pointer, which may lie outside its buffer. */
struct touch {
    struct region region;
    uint32_t argument;
    bool writes, is_atomic;
    bool is_certain; /* each byte is touched; otherwise, any may be */
    uint64_t key;    /* while a launch is analysed: equal for the same bytes of each work-item */
};

/* The launch touches no byte but these. It is settled if all are certain. */
struct launch_footprint {
    ARRAY(struct touch) touches;
    /* A bit for each of the first 64 arguments: some work-item's first access reads or writes it.
     */
    uint64_t read_first, written_first;
    bool is_cut_short; /* the analysis ran out of steps */
};

/* Some tens of milliseconds. */
enum { FOOTPRINT_STEPS = 1 << 20 };

struct kernel_source;
struct kernel_model;

/* Loads libclang, once. Gives null, or why it cannot. Sets no error. */
const char *ot_libclang_load(void);

/* These give null, and add the reason to `why_not`, for what cannot be analysed. They set an error
 * only when memory runs out. A model does not need its source to be kept. */
struct kernel_source *ot_kernel_source_parse(const struct source_build *build,
                                             struct text *why_not);
struct kernel_model *ot_kernel_model_new(const struct kernel_source *source, const char *kernel,
                                         struct text *why_not);
/* These take null. */
void ot_kernel_source_free(struct kernel_source *source);
void ot_kernel_model_free(struct kernel_model *model);

/* Fills an empty footprint. False when memory has run out. */
bool ot_launch_footprint(const struct kernel_model *model, const struct launch_shape *shape,
                         const struct launch_argument *arguments, int64_t steps,
                         struct launch_footprint *footprint);

#endif
