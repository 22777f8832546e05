/* What the files that choose a schedule share. */
#ifndef OT_SCHEDULE_CHOOSER_H
#define OT_SCHEDULE_CHOOSER_H

#include "schedule/schedule.h"

struct chooser {
    const struct nest *nest;
    struct schedule *schedule;
    unsigned shape;  /* a set of loop_shape */
    uint64_t random; /* 0 unless choices are drawn at random */
    int placed;      /* loops so far */
};

/* In vector instructions: the work that makes it worth waking another CPU thread. */
enum { CPU_SHARE_COST = 48000 };
/* Up to so many, a GPU's launch costs more than its work. */
enum { GPU_SMALL_ELEMENTS = 1 << 16 };

/* Follows the target's shape, and OPTRACE_SCHEDULES. */
struct chooser ot_start_choosing(const struct nest *nest, struct schedule *schedule);

static inline bool has_shape(const struct chooser *chooser, enum loop_shape shape)
{
    return chooser->shape & shape;
}

static inline int64_t extent_of(const struct chooser *chooser, int axis)
{
    return size_hint(chooser->nest->sizes[axis]);
}

/* Gives `best`, or under a seed any power of two from `low` to `high`. */
int ot_choose_power(struct chooser *chooser, int best, int low, int high);

static inline bool choose_whether(struct chooser *chooser, bool best)
{
    return ot_choose_power(chooser, 1 + best, 1, 2) == 2;
}

/* Adds the next inner loop. */
struct scheduled_loop *ot_place_loop(struct chooser *chooser, int axis, int64_t tile);
/* Adds those of the axes in the set, the slowest first; unreduced ones have tiles of 1. */
void ot_place_loops(struct chooser *chooser, uint32_t axes);
struct size ot_count_tasks(const struct chooser *chooser);
/* These set the tasks of each group. `cost` is that of all tasks, in vector instructions. */
void ot_share_cpu_tasks(struct chooser *chooser, double cost);
void ot_share_gpu_tasks(struct chooser *chooser, int teams);
/* For a class with an algorithm of its own. A GPU runs each task on a team of so many threads, a
 * power of two, and a CPU goes by the cost. */
void ot_share_tasks(struct chooser *chooser, struct size tasks, int team, double cost);
/* Whether a kernel may leave out the code for a last, partial vector. */
bool ot_has_whole_vectors(const struct chooser *chooser);

bool ot_choose_cpu_schedule(struct chooser *chooser);
void ot_choose_cpu_stores(struct chooser *chooser);
void ot_choose_cpu_memory(struct chooser *chooser);
bool ot_choose_cached_values(struct chooser *chooser);
void ot_choose_gpu_schedule(struct chooser *chooser);
/* False if the product is better run as any other sum. */
bool ot_choose_product_schedule(struct chooser *chooser);

/* Of a thread's stack, for one kind of private array. */
enum { MAX_PRIVATE_BYTES = 1 << 19 };

#endif
