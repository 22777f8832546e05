/* A body as a nest of loops, and the printing of its values inside them. The loop shapes
 * (cpu_loops.c, gpu_loops.c) decide what the loops are; this part is common to them.
 *
 * Axis 0 is the fastest, and axis k's variable is ik. A value that needs a reduction's result has a
 * higher level than that reduction's input, and each level is one more pass over the reduced axes.
 */
#ifndef OT_CODEGEN_NEST_H
#define OT_CODEGEN_NEST_H

#include "codegen/printer.h"
#include "graph/combiner.h"

/* A reduction so far: a value for each operand, as argmax has a value and a position. One of the
 * user's has no identity, so one more part says whether it holds any element yet. */
struct partial {
    int count;
    struct scalar parts[MOST_REDUCED_TOGETHER + 1];
};

enum { MOST_CHAINS = 4 };

struct nest_value {
    uint32_t axes; /* a bit for each axis that it varies along */
    int level;
    int cost;              /* of computing it again from memory */
    struct scalar printed; /* lanes is 0 where it has not been printed */
    int printed_depth;
    bool is_held;                  /* it is kept in the array hN, which the counter j indexes */
    bool was_held;                 /* ... and that array has been filled */
    struct partial running, total; /* of a reduction; the total has no parts without subtotals */
    /* Accumulators that take turns with the running one, so that no step waits for the last. */
    struct scalar waiting[MOST_CHAINS - 1];
    int waiting_count;
};

struct nest_access {
    int64_t strides[LAYOUT_MAX_RANK];
    uint32_t axes;
    bool is_stored;
    bool is_read_whole; /* it is loaded, and every position of it may be */
    /* Unless empty, the loop shape has put the elements here: in private memory, in whole vectors.
     */
    struct phrase loaded_from, stored_to;
    struct phrase base, stride_names[LAYOUT_MAX_RANK], indexed_size, indexed_stride;
    struct {
        struct phrase size, stride;
    } picked[OPTRACE_MAX_RANK];
};

struct nest {
    struct printer printer;
    struct guarding_handler guarded;
    const struct body *body;
    int rank;
    int64_t sizes[LAYOUT_MAX_RANK];
    struct phrase size_names[LAYOUT_MAX_RANK];
    uint32_t reduced; /* a bit for each axis */
    int passes;
    struct nest_value *values;
    struct nest_access *accesses;

    /* Set by the loop shape. Lanes run along one axis. */
    int lane_axis, lanes;
    const char *lane_count; /* null where every lane exists */
    /* Unless 0, each accumulator is an array of this length, for the lanes from `begin` to `end`.
     */
    int accumulator_length;
};

static inline bool has_shape(const struct printer *printer, enum loop_shape shape)
{
    return printer->target->shape & shape;
}

static inline bool nest_reduces_axis(const struct nest *nest, int axis)
{
    return nest->reduced >> axis & 1;
}

/* Whether a short axis is a literal, so that its loop unrolls. Other sizes are arguments, so that
 * one kernel serves many shapes. */
bool ot_nest_size_is_literal(const struct nest *nest, int axis);
/* Whether the lanes' axis may end in part of a vector, at this size or at another one. */
bool ot_nest_has_tail(const struct nest *nest);
/* The cost of one position, in simple instructions. */
int64_t ot_nest_cost(const struct nest *nest);
optrace_dtype ot_nest_dtype(const struct nest *nest, uint32_t access);
/* Whether each run of the access along the lanes is sure to start at a whole vector. */
bool ot_nest_is_aligned(const struct nest *nest, uint32_t access);
/* Whether a stored access is too large to stay in the cache, and need not be read into it. */
bool ot_nest_passes_cache(const struct nest *nest, uint32_t access);
bool ot_nest_stores_past_cache(const struct nest *nest, const struct body_store *store);
/* Whether the store has an element for each position, and not one for each row. */
bool ot_nest_stores_elements(const struct nest *nest, const struct body_store *store);
bool ot_nest_reduces_in_pass(const struct nest *nest, uint32_t value, int pass);

/* Declares the sizes, strides and pointers. */
void ot_nest_declare(struct nest *nest);
/* Sets the variables of these axes from the variable `rest`, the first being the fastest.
 * An axis with a bit in `divided` counts its entry in `steps`, and any other counts positions. */
void ot_nest_print_position(struct nest *nest, const int *axes, const int64_t *steps,
                            uint32_t divided, int count);
/* Opens a loop over each reduced axis but one. */
void ot_nest_open_reduced_axes(struct nest *nest, int except);
/* The caller releases the text. */
struct text ot_nest_address(const struct nest *nest, uint32_t index);
void ot_nest_release_address(struct nest *nest, struct text *address);
/* Fetches what follows the address, on a CPU, if the work is too large for its caches. */
void ot_nest_prefetch_run(struct nest *nest, const char *address, optrace_dtype dtype);

/* Prints a value and what it needs, unless that is already in scope. */
struct scalar ot_nest_value(struct nest *nest, uint32_t value);
void ot_nest_define(struct nest *nest, uint32_t value, struct scalar printed);
/* Prints the values up to a level that vary along none of the axes. */
void ot_nest_print_invariants(struct nest *nest, uint32_t axes, int level);
/* Prints the element stores or the row stores, after all their loads. `guard` may be null. */
void ot_nest_print_stores(struct nest *nest, bool elements, const char *guard);
/* Closes a block, and forgets the values printed in it. */
void ot_nest_close(struct nest *nest);

/* In reduction.c. These print the steps of every reduction of one pass. The loop shape counts the
 * calls of the step in the variable `terms`; a long sum goes by way of subtotals. */
void ot_start_reductions(struct nest *nest, int pass, int64_t terms);
void ot_step_reductions(struct nest *nest, int pass);
/* The result over this work-item's elements, and over its lanes if they are reduced. */
struct partial ot_finish_reduction(struct nest *nest, uint32_t reduction);
struct partial ot_combine_partials(struct nest *nest, uint32_t reduction, struct partial a,
                                   struct partial b);
/* Defines the reduction's value, and its further parts. */
void ot_define_reduction(struct nest *nest, uint32_t reduction, struct partial result);

/* In picking.c. */
struct scalar ot_print_pick(struct nest *nest, uint32_t index);

bool ot_print_cpu_loops(struct nest *nest);
/* Prints elementwise work from `begin` to `end` along the lanes. */
void ot_print_cpu_sweep(struct nest *nest);
bool ot_print_gpu_loops(struct nest *nest);
void ot_print_product(struct nest *nest, const struct node *node);

#endif
