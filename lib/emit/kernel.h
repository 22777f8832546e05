/* Wraps sections in a kernel. */
#ifndef OT_EMIT_KERNEL_H
#define OT_EMIT_KERNEL_H

#include "emit/section.h"

/* For the counters, and for the total of the groups. */
enum { CHAIN_PARAMETER_BYTES = 12 };

/* The sections of one kernel, with their arguments merged. Empty when zeroed. */
struct kernel_sections {
    ARRAY(const struct section *) list;
    ARRAY(struct parameter) arguments;
    ARRAY(uint32_t) argument_of; /* for each parameter of each section in turn */
    ARRAY(uint32_t) border_of;   /* for each section: its first group's argument, or NO_INDEX */
    struct size groups;
    int distinct;
    int parameter_bytes;
    /* Its sections differ only in what they read, and share no other argument. It is padded to a
     * set count of them, so that one kernel serves a list of any length. */
    bool is_list;
    /* Its sections run one after another, each on all threads. */
    bool is_chain;
};

bool ot_kernel_add_section(struct kernel_sections *sections, const struct section *section);
/* How many sections like this one a list's kernel has. */
uint32_t ot_list_capacity(const struct target *target, const struct section *section);
/* Fills a list with copies of its first section, which get no groups. */
bool ot_kernel_pad_list(const struct target *target, struct kernel_sections *sections);
bool ot_kernel_end_chain(struct kernel_sections *sections);
void ot_kernel_sections_release(struct kernel_sections *sections);
/* Fills in the plan's latest launch's sizes and values, and lists storages as its buffers. It names
 * the kernel, but its source is just the kernel function until it is completed. */
bool ot_assemble_kernel(const struct target *target, const struct kernel_sections *sections,
                        bool is_serial, struct plan_kernel *kernel, struct plan *plan);
/* Puts the prelude, the helpers and the sections before that function. */
bool ot_complete_kernel(const struct target *target, const struct kernel_sections *sections,
                        struct plan_kernel *kernel);

#endif
