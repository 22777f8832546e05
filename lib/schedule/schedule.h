/* How one nest runs on one target. It is plain data: lib/loops/ builds the loops that it describes.
 *
 * The axes are cut into tiles, and a tile of each makes a task. A team of threads runs a task, and
 * a group holds as many teams as fit. On a CPU a group is one thread. */
#ifndef OT_SCHEDULE_SCHEDULE_H
#define OT_SCHEDULE_SCHEDULE_H

#include "core/text.h"
#include "schedule/product.h"

enum {
    MAX_ACCUMULATORS = 4,
    SUBTOTAL_TERMS = 32, /* for each accumulator */
    MAX_SHORT_ROW = 32,
    MAX_BUFFERED_ROW = 4096,
};

struct scheduled_loop {
    int axis;
    int threads;      /* of the team, that take its steps in turn */
    struct size tile; /* the positions in a task, or 0 for all; a reduced axis has all */
    bool tile_is_argument;
    bool is_unrolled;
};

/* What stands between an access and the loops. */
enum staging {
    STAGE_NONE,
    STAGE_TILE,       /* the two innermost loops' tile, transposed */
    STAGE_SHORT_ROWS, /* the innermost loop is a short row; each lane gets one */
    STAGE_LINES,      /* a buffer that gathers rows into whole cache lines */
};

enum prefetch { PREFETCH_NONE, PREFETCH_NEAR, PREFETCH_FAR };

struct access_schedule {
    enum staging load, store;
    bool passes_cache; /* its stores do */
    enum prefetch prefetch;
    int prefetch_axis, prefetch_steps;
    unsigned users; /* in a product: the parts of the body that it serves */
};

struct value_schedule {
    bool is_cached;     /* in a private array along the innermost loop, for later passes */
    int accumulators;   /* of a reduction; they take turns, so that no step waits for the last */
    unsigned users;     /* as for an access */
    bool has_subtotals; /* which keep a long sum accurate */
    bool takes_product; /* a sum multiplies as it adds, since nothing else reads that product */
};

struct schedule {
    /* The outermost first. A pass holds all from the first reduced one on, of which only the last
     * may be unreduced. The innermost one with threads has neighbouring threads. */
    struct scheduled_loop loops[LAYOUT_MAX_RANK];
    int task_axis; /* along which neighbouring tasks lie */
    int vector_axis, lanes;
    bool has_whole_vectors; /* the kernel need not serve a size that ends in part of one */
    bool splits_borders;    /* the vector loop has a copy for its interior */
    bool aligns_stores;     /* the interior begins where the first store is aligned */
    int group_size;
    bool interleaves_teams; /* neighbouring threads are in different teams */
    struct size tasks, tasks_per_group;
    bool is_small; /* a launch of its own would cost a large share of its time */
    bool has_narrow_indices;
    int capacity;      /* of private arrays, in positions along the innermost loop */
    int prefetch_pass; /* or -1 for all */
    struct product_schedule product;
    struct access_schedule *accesses;
    struct value_schedule *values;
};

/* Follows the target's shape, and OPTRACE_SCHEDULES. It must be released even after a failure. */
bool ot_choose_schedule(const struct nest *nest, struct schedule *schedule);
void ot_schedule_release(struct schedule *schedule);
/* A hash of all that decides in which order terms are added, or 0 if none are. */
uint64_t ot_order_of_sums(const struct nest *nest, const struct schedule *schedule);
void ot_print_tasks(const struct schedule *schedule, struct text *out);
void ot_schedule_print(const struct nest *nest, const struct schedule *schedule, struct text *out);

static inline struct size tiles_of(const struct nest *nest, const struct scheduled_loop *loop)
{
    return size_is(loop->tile, 0) ? size_of(1) : size_ceil_div(nest->sizes[loop->axis], loop->tile);
}

static inline int team_size(const struct nest *nest, const struct schedule *schedule)
{
    int threads = 1;
    for (int level = 0; level < nest->rank; level++)
        threads *= schedule->loops[level].threads;
    return threads;
}

static inline int innermost_axis(const struct nest *nest, const struct schedule *schedule)
{
    return schedule->loops[nest->rank - 1].axis;
}

/* Whether the innermost loop runs inside the passes without being reduced, so that each reduction
 * has an accumulator for each of its positions. */
static inline bool reduces_columns(const struct nest *nest, const struct schedule *schedule)
{
    return nest->reduced && !nest_reduces_axis(nest, innermost_axis(nest, schedule));
}

#endif
