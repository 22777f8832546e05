/* The loop shapes for a CPU. A work-item takes a run of tasks, and sweeps one axis in vectors.
 *
 * If that axis is reduced, a task is one row: its reductions end in scalars, and costly values wait
 * in arrays for the next pass. If not, a task is a stretch of the axis, and each reduction keeps an
 * array of vectors, so that memory is still read in long runs.
 *
 * Where memory is contiguous along another axis, a task takes a tile of the two, and turns it in a
 * private array. That serves transposes, and rows too short to fill a vector. */
#ifndef OT_CODEGEN_CPU_LOOPS_H
#define OT_CODEGEN_CPU_LOOPS_H

#include "codegen/nest.h"

struct cpu_loops {
    struct nest *nest;
    struct printer *printer;
    bool by_rows;
    double cost; /* of all the work, in vector instructions */

    int tiled_axis;              /* or -1 */
    int tile_width, tile_height; /* along the lanes, and along the tiled axis */
    bool tile_is_whole;          /* it spans the tiled axis */

    bool in_stretches; /* a task takes part of the lanes' axis */
    int array_length;
    int pass;
};

/* In cpu_shape.c. Chooses the lanes and the tiles. */
struct cpu_loops ot_choose_cpu_loops(struct nest *nest);
bool ot_cpu_tiles_load(const struct cpu_loops *loops, uint32_t access);
bool ot_cpu_tiles_store(const struct cpu_loops *loops, uint32_t access);

/* In cpu_staging.c. Declares the private arrays, and points loads and stores at them. */
void ot_declare_staging(struct cpu_loops *loops);
/* The tile starts at `begin` and `corner`, and has `height` rows. */
void ot_fill_tiles(struct cpu_loops *loops);
/* At the end of a task. */
void ot_store_staged(struct cpu_loops *loops);
/* In a step of whole vectors. */
void ot_print_prefetches(struct cpu_loops *loops);

/* A row this long is worth a short first step that aligns its stores. */
enum { SHORTEST_ALIGNED_ROW = 512 };

#endif
