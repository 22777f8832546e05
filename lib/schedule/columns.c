/* A CPU takes columns in vectors, a tile of them for each position. A GPU gives each a thread. */
#include "schedule/scatter.h"

#include <inttypes.h>
#include <math.h>

/* Threads that wrote narrower tiles would share too many cache lines. */
enum { MAX_LANES = 16, NARROWEST_TILE = 64 };

struct column_schedule ot_choose_columns(struct chooser *chooser, struct size inner, double tasks,
                                         double wanted)
{
    struct column_schedule columns = {size_of(1), inner, .lanes = 1, .has_one_step = true};
    if (chooser->nest->target->loops == LOOPS_GPU || size_is(inner, 1))
        return columns;
    int64_t width = size_hint(inner);
    int lanes = 2;
    while (lanes < width && lanes < (has_shape(chooser, LOOP_NARROW) ? MAX_LANES / 2 : MAX_LANES))
        lanes *= 2;
    columns.lanes = ot_choose_power(chooser, lanes, 2, MAX_LANES);
    columns.has_one_step = width <= columns.lanes;
    int64_t shares = max_i64(min_i64((int64_t)ceil(wanted / tasks), width / NARROWEST_TILE), 1);
    shares *= ceil_div(width, shares * MAX_COLUMN_TILE);
    int64_t tile = ceil_div(ceil_div(width, shares), MAX_LANES) * MAX_LANES;
    columns.tile = size_of(columns.has_one_step
                               ? columns.lanes
                               : ot_choose_power(chooser, (int)tile, MAX_LANES, NARROWEST_TILE));
    columns.tiles = size_ceil_div(inner, columns.tile);
    return columns;
}

void ot_print_columns(const struct column_schedule *columns, struct text *out)
{
    if (columns->lanes > 1)
        ot_text_printf(out, "  columns: parallel, tile by %" PRId64 ", vectorize by %d\n",
                       size_hint(columns->tile), columns->lanes);
}
