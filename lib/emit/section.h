/* A section is the code of one group of ops, as a function. A kernel calls one or more of them. */
#ifndef OT_EMIT_SECTION_H
#define OT_EMIT_SECTION_H

#include "emit/snippet.h"
#include "loops/loops.h"
#include "plan/plan.h"
#include "schedule/schedule.h"

struct algorithm_loops;

/* After its parameters, the function takes the fault buffer and shared memory if it needs them,
 * and then its group's number. */
struct section {
    char *source; /* the function's parameters and body, or the target's other form */
    struct snippet_list helpers;
    ARRAY(struct parameter) parameters;
    struct size groups;
    uint64_t order_of_sums; /* see the plan's; 0 if it reduces nothing */
    uint32_t shared_bytes;
    bool groups_vary; /* with its sizes, even while it is small */
    bool may_fault;
    bool is_small;                /* a launch of its own would cost a large share of its time */
    bool is_chained;              /* its launch is a chain; see passes/chains.c */
    char name[KERNEL_NAME_BYTES]; /* holds a hash of the source */
};

/* Schedules a body, builds and rewrites its loops, and prints them. */
bool ot_generate_section(const struct target *target, const struct graph *graph,
                         const struct body *body, bool has_product, struct section *section);
/* The same for a node of a class with an algorithm of its own. It has a body for each argument. */
bool ot_generate_node_section(const struct target *target, const struct graph *graph,
                              const struct node *node, const struct argument_body *arguments,
                              const struct algorithm_loops *algorithm, struct section *section);
void ot_section_release(struct section *section);

/* Sets the section's source and helpers, and what else the text shows that it needs. */
bool ot_emit_function(const struct target *target, const struct loops *loops,
                      struct section *section);

/* The prefix, and a hash of the text. */
void ot_name_by_hash(char name[KERNEL_NAME_BYTES], char prefix, const char *text, size_t length);

/* For the fault buffer and the struct's padding. */
enum { FIXED_PARAMETER_BYTES = 16 };

/* At least what a body's kernel needs for arguments. Sizes can always be literals instead. */
int ot_body_parameter_bytes(const struct body *body);
int ot_node_parameter_bytes(const struct node *node, const struct argument_body *arguments);

#endif
