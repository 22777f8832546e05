/* A section is the code of one group of ops, as a function. A kernel calls one or more of them. */
#ifndef OT_CODEGEN_SECTION_H
#define OT_CODEGEN_SECTION_H

#include "codegen/body.h"
#include "codegen/snippet.h"
#include "core/target.h"
#include "graph/graph.h"
#include "plan/plan.h"

/* With more work than groups, each group loops. */
enum { GPU_MOST_GROUPS = 1 << 15 };

enum parameter_kind { PARAMETER_BUFFER, PARAMETER_OFFSET, PARAMETER_SCALAR, PARAMETER_SIZE };

struct section_parameter {
    enum parameter_kind kind;
    optrace_dtype dtype;
    uint32_t source;    /* a storage, or a scalar */
    int64_t value;      /* a size, or an offset from the storage's first view */
    optrace_dtype from; /* a scalar's own dtype */
    bool written;
    bool is_fixed; /* an offset into the graph's own storage, which a run need not bind */
};

/* After its parameters, the function takes the fault buffer and local memory if it needs them,
 * and then its group's number. */
struct section {
    char name[KERNEL_NAME_BYTES]; /* holds a hash of the source */
    char *source;                 /* the function's parameters and body */
    struct snippet_list helpers;
    ARRAY(struct section_parameter) parameters;
    uint32_t groups;
    bool groups_vary; /* with its sizes, even while it is small */
    uint32_t local_bytes;
    bool may_fault;
    bool is_small; /* a launch of its own would cost a large share of its time */
};

/* Unless `product` is null, the body's load of that node's result is a load of nothing: the section
 * computes the product, and runs the body on each tile. */
bool ot_generate_fused(const struct target *target, const struct graph *graph,
                       const struct body *body, const struct node *product,
                       struct section *section);
void ot_section_release(struct section *section);

/* At least what a body's kernel needs for arguments. Sizes can always be literals instead. */
int ot_body_parameter_bytes(const struct body *body);
enum { PRODUCT_PARAMETER_BYTES = 32 };

/* The sections of one kernel, with their arguments merged. Empty when zeroed. */
struct kernel_sections {
    ARRAY(const struct section *) list;
    ARRAY(struct section_parameter) arguments;
    ARRAY(uint32_t) argument_of; /* for each parameter of each section in turn */
    ARRAY(uint32_t) border_of;   /* for each section: its first group's argument, or NO_INDEX */
    uint32_t groups;
    int distinct;
    int parameter_bytes;
};

bool ot_kernel_add_section(struct kernel_sections *sections, const struct section *section);
void ot_kernel_sections_release(struct kernel_sections *sections);
/* Fills in the launch's sizes and values, and lists storages as its buffers. It names the kernel,
 * but its source is just the kernel function until it is completed. */
bool ot_assemble_kernel(const struct target *target, const struct kernel_sections *sections,
                        bool is_serial, struct plan_kernel *kernel, struct plan_launch *launch);
/* Puts the prelude, the helpers and the sections before that function. */
bool ot_complete_kernel(const struct target *target, const struct kernel_sections *sections,
                        struct plan_kernel *kernel);

#endif
