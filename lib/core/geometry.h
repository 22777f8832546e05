/* Where a view's elements lie in its storage. Strides and the offset count elements. */
#ifndef OT_CORE_GEOMETRY_H
#define OT_CORE_GEOMETRY_H

#include <optrace.h>

/* Leaves room to count bytes, and to add offsets, in 64 bits. */
#define MAX_ELEMENTS (INT64_C(1) << 56)

/* Entries past the rank are not set. */
struct geometry {
    int rank;
    int64_t offset;
    int64_t shape[OPTRACE_MAX_RANK];
    int64_t strides[OPTRACE_MAX_RANK];
};

struct shape_text {
    char string[OPTRACE_MAX_RANK * 22 + 3];
};

static inline int64_t geometry_elements(const struct geometry *geometry)
{
    int64_t elements = 1;
    for (int axis = 0; axis < geometry->rank; axis++)
        elements *= geometry->shape[axis];
    return elements;
}

/* For a list with an entry for each axis. */
bool ot_check_list(int rank, const void *list, const char *parameter);
/* Fails on a negative size or too many elements. */
bool ot_check_shape(int rank, const int64_t *shape);
/* Makes a negative axis count from the end. Rank 0 takes the axes 0 and -1. */
bool ot_check_axis(int *axis, int rank);
/* The same, but rank 0 takes none. */
bool ot_check_real_axis(int *axis, int rank);

/* Gives the number of elements. */
static inline int64_t ot_geometry_row_major(struct geometry *geometry, int rank,
                                            const int64_t *shape)
{
    geometry->rank = rank;
    geometry->offset = 0;
    int64_t stride = 1;
    bool is_empty = false;
    for (int axis = rank - 1; axis >= 0; axis--) {
        int64_t size = geometry->shape[axis] = shape[axis];
        geometry->strides[axis] = stride;
        if (size)
            stride *= size;
        else
            is_empty = true;
    }
    return is_empty ? 0 : stride;
}

/* The first axis whose steps do not clear all that the axes with smaller strides span, or -1. It
 * leaves out axes that repeat one element, as expand makes them, unless `counts_repeats`. */
static inline int ot_geometry_overlapping_axis(const struct geometry *geometry, bool counts_repeats)
{
    for (int axis = 0; axis < geometry->rank; axis++) {
        int64_t stride = geometry->strides[axis], inner = 0;
        if (geometry->shape[axis] < 2 || (!stride && !counts_repeats))
            continue;
        for (int other = 0; other < geometry->rank; other++)
            if (other != axis && geometry->strides[other] <= stride && geometry->shape[other])
                inner += (geometry->shape[other] - 1) * geometry->strides[other];
        if (inner >= stride)
            return axis;
    }
    return -1;
}

/* Whether several elements may share memory, as those of expand and unfold do. */
static inline bool ot_geometry_repeats(const struct geometry *geometry)
{
    return ot_geometry_overlapping_axis(geometry, true) >= 0;
}

static inline bool ot_shapes_equal(const struct geometry *a, const struct geometry *b)
{
    if (a->rank != b->rank)
        return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->shape[axis] != b->shape[axis])
            return false;
    return true;
}

bool ot_geometry_is_row_major(const struct geometry *geometry);
bool ot_geometry_equal(const struct geometry *a, const struct geometry *b);

/* Adds an axis of length 1, for which there must be room. */
void ot_geometry_insert_axis(struct geometry *geometry, int axis);

/* These give false, and set no error, where the shapes do not allow it. */
bool ot_broadcast_shape(int *rank, int64_t *shape, const struct geometry *other);
bool ot_geometry_expand(struct geometry *geometry, int rank, const int64_t *shape);
bool ot_geometry_reshape(struct geometry *geometry, int rank, const int64_t *shape);

struct shape_text ot_shape_text(int rank, const int64_t *shape);
#define SHAPE_OF(geometry) (ot_shape_text((geometry).rank, (geometry).shape).string)

#endif
