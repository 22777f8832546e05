/* Joins regions of different shapes, such as the pieces that the edge of a grid leaves.
 *
 * With one stride as the length of a row, regions are rectangles. Between two rows where one starts
 * or ends lies a band, whose rectangles are joined as ranges of columns. */
#include "footprint/touches.h"

#include <stdlib.h>

enum { MAX_RECTANGLES = 1 << 11, MAX_COMPARISONS = 1 << 18 };

struct rectangle {
    int64_t first_column, end_column, first_row, end_row;
};

struct plane {
    int64_t origin, row_bytes;
    ARRAY(struct rectangle) rectangles;
    ARRAY(int64_t) rows;
};

/* A run that crosses the end of a row goes on in the next. */
static bool add_runs(struct plane *plane, int64_t offset, int64_t run, int64_t count)
{
    while (run) {
        int64_t row = offset / plane->row_bytes, column = offset % plane->row_bytes;
        int64_t width = run < plane->row_bytes - column ? run : plane->row_bytes - column;
        int64_t height = width == plane->row_bytes ? run / width : 1;
        struct rectangle rectangle = {column, column + width, row, row + height + count - 1};
        if (plane->rectangles.count == MAX_RECTANGLES ||
            !ARRAY_PUSH(plane->rectangles, rectangle) || !ARRAY_PUSH(plane->rows, row) ||
            !ARRAY_PUSH(plane->rows, rectangle.end_row))
            return false;
        offset += width * height;
        run -= width * height;
    }
    return true;
}

static bool add_region(struct plane *plane, const struct region *region, int axis, int64_t offset,
                       int64_t rows)
{
    if (axis == region->rank)
        return add_runs(plane, offset, region->run, rows);
    struct region_axis step = region->axes[axis];
    if (step.stride == plane->row_bytes && rows == 1)
        return add_region(plane, region, axis + 1, offset, step.count);
    for (int64_t i = 0; i < step.count; i++)
        if (!add_region(plane, region, axis + 1, offset + i * step.stride, rows))
            return false;
    return true;
}

/* Also for rectangles, which start with their first column. */
static int by_first_number(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static bool add_band(const struct plane *plane, int64_t first_row, int64_t end_row,
                     struct touch touch, struct launch_footprint *joined)
{
    struct region_axis rows = {end_row - first_row, plane->row_bytes};
    int64_t start = 0, end = 0, origin = plane->origin + first_row * plane->row_bytes;
    for (uint32_t i = 0; i <= plane->rectangles.count; i++) {
        const struct rectangle *next =
            i < plane->rectangles.count ? &plane->rectangles.items[i] : NULL;
        if (next && (next->first_row > first_row || next->end_row <= first_row))
            continue;
        if (!next || next->first_column > end) {
            touch.region = (struct region){.offset = origin + start, .run = end - start};
            if (end > start && !ot_touches_add(joined, touch, &rows, 1))
                return false;
            start = next ? next->first_column : 0;
        }
        end = next && next->end_column > end ? next->end_column : end;
    }
    return true;
}

static bool add_bands(struct plane *plane, const struct touch *kind,
                      struct launch_footprint *joined)
{
    int64_t *rows = plane->rows.items;
    qsort(rows, plane->rows.count, sizeof *rows, by_first_number);
    qsort(plane->rectangles.items, plane->rectangles.count, sizeof(struct rectangle),
          by_first_number);
    uint32_t comparisons = 0;
    for (uint32_t i = 1; i < plane->rows.count; i++) {
        if (rows[i - 1] == rows[i])
            continue;
        comparisons += plane->rectangles.count;
        if (comparisons > MAX_COMPARISONS || joined->touches.count > MAX_RECTANGLES ||
            !add_band(plane, rows[i - 1], rows[i], *kind, joined))
            return false;
    }
    return true;
}

bool ot_touches_join_in_bands(const struct touch *touches, uint32_t count,
                              struct launch_footprint *joined)
{
    struct plane plane = {.origin = INT64_MAX};
    int64_t most_rows = 0;
    for (uint32_t i = 0; i < count; i++) {
        const struct region *region = &touches[i].region;
        plane.origin = region->offset < plane.origin ? region->offset : plane.origin;
        for (int d = 0; d < region->rank; d++) {
            if (region->axes[d].count > most_rows) {
                most_rows = region->axes[d].count;
                plane.row_bytes = region->axes[d].stride;
            }
        }
    }
    bool is_done = most_rows > 0;
    for (uint32_t i = 0; is_done && i < count; i++)
        is_done =
            add_region(&plane, &touches[i].region, 0, touches[i].region.offset - plane.origin, 1);
    is_done = is_done && plane.rows.count && add_bands(&plane, touches, joined);
    ARRAY_RELEASE(plane.rectangles);
    ARRAY_RELEASE(plane.rows);
    return is_done;
}
