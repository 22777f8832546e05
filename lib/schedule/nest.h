/* A body seen as a nest of loops: its axes, and how each value and access varies along them.
 *
 * Axis 0 is the fastest. A value that needs a reduction's result has a higher level than that
 * reduction's input, and each level is one more pass over the reduced axes. */
#ifndef OT_SCHEDULE_NEST_H
#define OT_SCHEDULE_NEST_H

#include "core/target.h"
#include "graph/graph.h"
#include "schedule/body.h"
#include "size/size.h"

struct nest_value {
    uint32_t axes; /* a bit for each axis that it varies along */
    int cost;      /* of computing it again from memory */
    int uses;
};

struct nest_access {
    optrace_dtype dtype;
    struct size offset, strides[LAYOUT_MAX_RANK];
    uint32_t axes;
    bool is_loaded, is_stored;
    /* The axes of its tensor that computed indices choose along. */
    int indexed_rank;
    struct size indexed_sizes[OPTRACE_MAX_RANK], indexed_strides[OPTRACE_MAX_RANK];
};

struct nest {
    const struct target *target;
    const struct graph *graph;
    const struct body *body;
    int rank;
    struct size sizes[LAYOUT_MAX_RANK], elements, length;
    uint32_t reduced; /* a bit for each axis */
    int passes;
    int64_t cost;     /* of one position, in simple instructions */
    bool has_product; /* its reduction is a matrix product */
    struct nest_value *values;
    struct nest_access *accesses;
};

/* The nest must be released even after a failure. */
bool ot_nest_init(struct nest *nest, const struct target *target, const struct graph *graph,
                  const struct body *body, bool has_product);
/* The same with no product, and with at least these cuts, which the body's layouts must allow. */
bool ot_nest_init_cut(struct nest *nest, const struct target *target, const struct graph *graph,
                      const struct body *body, const struct cuts *cuts);
void ot_nest_release(struct nest *nest);

static inline const struct value *nest_value(const struct nest *nest, uint32_t value)
{
    return &nest->body->values.items[value];
}

static inline bool nest_reduces_axis(const struct nest *nest, int axis)
{
    return nest->reduced >> axis & 1;
}

static inline bool nest_reduces_in_pass(const struct nest *nest, uint32_t value, int pass)
{
    return nest_value(nest, value)->kind == VALUE_REDUCE &&
           nest_value(nest, value)->level == pass + 1;
}

/* Whether the access has an element for each position, and not one for each row. */
static inline bool nest_is_per_element(const struct nest *nest, uint32_t access)
{
    return !nest->reduced || nest->accesses[access].axes & nest->reduced;
}

static inline bool nest_is_contiguous(const struct nest *nest, uint32_t access, int axis)
{
    return size_is(nest->accesses[access].strides[axis], 1);
}

/* Whether neighbours along the axis are different elements that are not neighbours in memory. */
static inline bool nest_is_strided(const struct nest *nest, uint32_t access, int axis)
{
    return nest->accesses[access].axes >> axis & 1 && !nest_is_contiguous(nest, access, axis);
}

enum { LONGEST_LITERAL = 64 };

/* Whether a short axis is a literal, so that its loop unrolls. Other sizes are arguments, so that
 * one kernel serves many shapes. */
static inline bool nest_size_is_literal(const struct nest *nest, int axis)
{
    return axis + 1 < nest->rank && size_is_constant(nest->sizes[axis]) && nest->graph->traced &&
           size_hint(nest->sizes[axis]) <= LONGEST_LITERAL;
}

#endif
