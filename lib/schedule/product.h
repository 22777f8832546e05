/* The schedule of a nest that sums the products of two values, a and b.
 *
 * Its axes fall on four sides: only a varies along the rows, only b along the columns, the depth is
 * summed, and the rest are batches. A task makes a block of rows and columns, and then runs the
 * rest of the body, the epilogue, on that. */
#ifndef OT_SCHEDULE_PRODUCT_H
#define OT_SCHEDULE_PRODUCT_H

#include "schedule/nest.h"

enum product_side { SIDE_ROWS, SIDE_COLUMNS, SIDE_DEPTH, SIDE_BATCHES, SIDE_COUNT };

/* As a number, a factor is also the side that is its own. */
enum { FACTOR_A = SIDE_ROWS, FACTOR_B = SIDE_COLUMNS, FACTOR_COUNT };

/* The parts of a body, as bits. */
enum { USED_BY_A = 1 << FACTOR_A, USED_BY_B = 1 << FACTOR_B, USED_BY_EPILOGUE = 1 << FACTOR_COUNT };

enum product_form {
    FORM_SUM,         /* it runs as any other reduction does */
    FORM_PACKED,      /* on a CPU: tiles of b pass through private memory */
    FORM_DOTS,        /* on a CPU, for few rows: vectors run along the depth */
    FORM_SCALED_ROWS, /* likewise, but along the columns: it adds up multiples of b's rows */
    FORM_SHARED,      /* on a GPU: slices of a and b pass through shared memory */
};

/* How a factor reaches the register tile. */
enum factor_path {
    PATH_IN_PLACE,    /* it is a matrix in memory, and is read from there */
    PATH_COPIED,      /* it is such a matrix, and a routine packs it */
    PATH_ALONG_DEPTH, /* it is computed into a tile, in runs along the depth */
    PATH_ACROSS,      /* likewise, in runs along its own side */
};

enum {
    FEW_ROWS = 8,    /* so many are multiplied without staging b */
    GPU_SIDE = 16,   /* of a square of threads, and the depth of its slices */
    STRIP_ROWS = 96, /* of a, that are packed at a time */
    EPILOGUE_LANES = 16,
};

struct product_schedule {
    enum product_form form;
    uint32_t sum, factors[FACTOR_COUNT]; /* values */
    uint32_t axes[SIDE_COUNT];           /* a bit for each */
    struct size extents[SIDE_COUNT];
    struct size block[FACTOR_COUNT]; /* a task's rows and columns */
    /* The sums that a thread keeps in registers: so many rows of so many vectors. */
    int register_rows, register_vectors, register_lanes;
    enum factor_path paths[FACTOR_COUNT];
    /* The packed form takes this much depth at a time, and makes its block in bands of rows. */
    int packed_depth, band_rows;
    /* The forms for few rows take so many steps along each axis of the depth in one iteration. */
    int unrolled[LAYOUT_MAX_RANK];
    int depth_axis; /* the innermost of those */
    /* Unless NO_INDEX, b is the product of these values, and the second is the same all through an
     * iteration. It then multiplies that iteration's sum, and not each term. */
    uint32_t unscaled, scale;
};

/* The axes of one side, the fastest first. One stands for its slower neighbours too, if some parts
 * of the body see them as one. */
struct side {
    uint32_t all;
    int count;
    int axes[LAYOUT_MAX_RANK];
    struct size sizes[LAYOUT_MAX_RANK];
};

struct schedule;

/* In product_sides.c. Finds the sum, its factors and its sides. False if there is no such sum. */
bool ot_find_product(const struct nest *nest, struct schedule *schedule);
/* Lets a and b change places. */
void ot_swap_factors(const struct nest *nest, struct schedule *schedule);
struct side ot_side_of(const struct nest *nest, const struct schedule *schedule,
                       enum product_side which, unsigned users);
/* Whether the factor is just a matrix in memory, of the dtype that it is multiplied in. */
bool ot_is_plain_matrix(const struct nest *nest, const struct schedule *schedule, int factor);
/* What the factor's loads cost for each element, if vectors run along an axis of that size. */
double ot_cost_of_runs(const struct nest *nest, const struct schedule *schedule, int factor,
                       int axis, struct size size);

/* In product.c. How many terms one evaluation of a factor serves, given the extents of its own side
 * and of the other factor's. */
int64_t ot_uses_of_factor(const struct target *target, int factor, int64_t own, int64_t other);
/* About how many groups a GPU gets from one product with a result of this shape. */
int64_t ot_gpu_groups_of_product(int64_t rows, int64_t columns);

#endif
