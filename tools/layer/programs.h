/* What the layer knows of a kernel's code, and of what a launch of it touches. */
#ifndef OT_LAYER_PROGRAMS_H
#define OT_LAYER_PROGRAMS_H

#include "objects.h"

#include "footprint/model.h"

enum { KEPT_FOOTPRINTS = 256 };

/* Launches with one key share it. It does not change; its count needs the lock. */
struct shared_footprint {
    size_t references;
    uint64_t key;
    struct launch_footprint footprint;
};

/* One kernel function of one build. It lasts as long as its build. */
struct kernel_code {
    struct build *build;
    char *name;
    struct kernel_model *model; /* null if it has none */
    char *why_not;
    /* These need the lock. */
    int64_t steps; /* for the next analysis */
    uint32_t observations;
    bool is_unobservable;
    struct shared_footprint *footprints[KEPT_FOOTPRINTS];
    struct kernel_code *next;
};

/* What the kernel's source says of an argument. */
enum declared { NOT_MEMORY, ONLY_READ, ONLY_WRITTEN, MAY_BE_WRITTEN, UNTOLD };

struct parameter {
    enum declared declared;
    struct use use; /* all of its object; it holds a reference to the storage, if there is one */
    cl_mem handle;  /* null for an SVM pointer */
    int64_t origin; /* where its pointer is in the storage */
    int64_t pixel_bytes, extent[3];
    bool is_null, is_image;
    size_t bytes;      /* as it was set */
    ARRAY(char) value; /* empty for local memory */
};

struct kernel {
    struct kernel_code *code; /* it holds a reference to the build; null if there is no source */
    cl_kernel observer;       /* see observation.c */
    uint16_t indirect_argument;
    cl_uint argument_count;
    ARRAY(struct parameter) parameters; /* the arguments, then the indirect SVM pointers */
};

struct launch {
    cl_command_queue queue;
    struct kernel *kernel;
    struct launch_shape shape;
    cl_uint wait_count;
    const cl_event *waits;
};

/* In programs.c. */
void ot_hook_programs(cl_icd_dispatch *table);
/* Without the lock. Null if the program has no source. */
struct kernel_code *ot_kernel_code_of(cl_program handle, const char *name);
/* With the lock. Takes null. */
void ot_kernel_code_drop(struct kernel_code *code);

/* Null if the driver gives none. The caller frees it. */
void *ot_program_info(cl_program program, cl_program_info name, size_t *bytes);

/* In device_macros.c. Without the lock. Adds what the device defines, and parses the source. */
struct kernel_source *ot_parse_for_device(cl_program program, cl_device_id device,
                                          struct source_build build, struct text *why_not);

/* In launches.c. */
struct launch_bytes {
    struct shared_footprint *analysed; /* null if the kernel has no model */
    struct launch_footprint observed;
    bool is_observed;
};

/* With the lock, which it may drop. OpenCL lets no thread set the kernel's arguments meanwhile. */
void ot_find_launch_bytes(const struct launch *launch, struct launch_bytes *bytes);
/* With the lock. Releases the bytes. */
void ot_use_launch_bytes(struct enqueue *call, const struct kernel *kernel,
                         struct launch_bytes *bytes);
void ot_shared_footprint_drop(struct shared_footprint *shared);

/* In observation.c. Without the lock. Adds the certain bytes of each global argument that has
 * possible ones in `analysed`. False if the launch could not be observed. */
bool ot_observe_launch(const struct launch *launch, const struct launch_footprint *analysed,
                       struct launch_footprint *observed);

#endif
