/* Splits a launch's grid into boxes whose work-items all take one path, and runs each. */
#include "footprint/run.h"

#include "footprint/touches.h"

#include <string.h>

/* The other variables are left for loops. */
enum { MAX_GRID_VARIABLES = 9, TOUCHES_BETWEEN_MERGES = 4096 };

#define MAX_GRID_SIZE (INT64_C(1) << 40)

struct part {
    int64_t counts[BOX_VARIABLES];
    struct value ids[3];
};

typedef ARRAY(struct part) part_list;

static bool push_range(part_list *parts, struct part part, int variable, int64_t start, int64_t end)
{
    part.counts[variable] = end - start;
    for (int d = 0; d < 3; d++) {
        part.ids[d].constant += (wide)part.ids[d].steps[variable] * start;
        if (end - start == 1)
            part.ids[d].steps[variable] = 0;
    }
    return ARRAY_PUSH(*parts, part);
}

static bool push_halves(part_list *parts, struct part part, struct split split)
{
    int v = split.variable, inner = 0;
    int64_t count = part.counts[v];
    while (inner < MAX_GRID_VARIABLES && part.counts[inner] > 1)
        inner++;
    if (split.is_periodic && inner < MAX_GRID_VARIABLES && count % split.at == 0) {
        part.counts[inner] = split.at;
        for (int d = 0; d < 3; d++) {
            part.ids[d].steps[inner] = part.ids[d].steps[v];
            part.ids[d].steps[v] *= split.at;
        }
        return push_range(parts, part, v, 0, count / split.at);
    }
    int64_t at = split.at;
    if (split.is_periodic && inner < MAX_GRID_VARIABLES)
        at = count - count % split.at;
    return push_range(parts, part, v, at, count) && push_range(parts, part, v, 0, at);
}

static void run_part(struct run *run, const struct part *part)
{
    run->box = (struct box){.splittable = run->steps > 0 ? UINT32_MAX : 0};
    memcpy(run->box.counts, part->counts, sizeof part->counts);
    memcpy(run->ids, part->ids, sizeof part->ids);
    memset(run->cells, 0, run->model->cell_count * sizeof *run->cells);
    run->contents.count = 1;
    run->outermost_jump = UINT32_MAX;
    run->is_live = run->is_certain = true;
    run->steps -= 16;
    ot_run_statement(run, run->model->body);
}

/* The touches from `first` are in the order that the box's work-items make them. */
static void note_first_accesses(struct launch_footprint *footprint, uint32_t first)
{
    uint64_t decided = 0;
    for (uint32_t i = first; i < footprint->touches.count; i++) {
        const struct touch *touch = &footprint->touches.items[i];
        uint64_t bit = touch->argument < 64 ? UINT64_C(1) << touch->argument : 0;
        if (!(decided & bit) && (touch->writes || touch->is_certain)) {
            *(touch->writes ? &footprint->written_first : &footprint->read_first) |= bit;
            decided |= bit;
        }
    }
}

static bool run_grid(struct run *run)
{
    struct part whole = {0};
    for (int v = 0; v < BOX_VARIABLES; v++)
        whole.counts[v] = v < 3 ? run->shape->sizes[v] : 1;
    for (int d = 0; d < 3; d++) {
        whole.ids[d] = integer_value(0);
        whole.ids[d].steps[d] = whole.counts[d] > 1;
    }
    part_list parts = {0};
    run->has_failed |= !ARRAY_PUSH(parts, whole);
    for (uint32_t merged = 0; parts.count && !run->has_failed;) {
        struct part part = parts.items[--parts.count];
        uint32_t touch_count = run->footprint->touches.count;
        run_part(run, &part);
        if (run->box.has_split) {
            run->footprint->touches.count = touch_count;
            run->has_failed |= !push_halves(&parts, part, run->box.split);
            continue;
        }
        note_first_accesses(run->footprint, touch_count);
        if (touch_count > 2 * merged + TOUCHES_BETWEEN_MERGES) {
            ot_touches_merge(run->footprint);
            merged = run->footprint->touches.count;
        }
    }
    ARRAY_RELEASE(parts);
    return !run->has_failed;
}

/* Axes past the rank have one work-item. False if the grid is too large to follow. */
static bool complete_shape(struct launch_shape *shape)
{
    bool fits = true;
    for (int d = 0; d < 3; d++) {
        if (d >= shape->rank) {
            shape->offsets[d] = 0;
            shape->sizes[d] = shape->group[d] = 1;
        }
        fits &= shape->sizes[d] > 0 && shape->sizes[d] <= MAX_GRID_SIZE && shape->offsets[d] >= 0 &&
                shape->offsets[d] <= INT64_MAX - MAX_GRID_SIZE && shape->group[d] >= 0 &&
                shape->group[d] <= MAX_GRID_SIZE;
    }
    return fits;
}

bool ot_launch_footprint(const struct kernel_model *model, const struct launch_shape *shape,
                         const struct launch_argument *arguments, int64_t steps,
                         struct launch_footprint *footprint)
{
    struct launch_shape complete = *shape;
    struct run run = {.model = model,
                      .shape = &complete,
                      .arguments = arguments,
                      .footprint = footprint,
                      .cells = ot_alloc_zeroed(model->cell_count + 1, sizeof *run.cells),
                      .steps = steps,
                      .last_step = -steps / 4};
    run.has_failed = !run.cells || !ARRAY_PUSH(run.contents, (struct content){0});
    if (complete_shape(&complete) && !model->has_goto)
        run_grid(&run);
    else
        ot_run_touch_all(&run, MODE_READ | MODE_WRITE);
    ot_touches_merge(footprint);
    footprint->is_cut_short = run.steps <= 0;
    ot_free(run.cells);
    ARRAY_RELEASE(run.contents);
    ARRAY_RELEASE(run.saved);
    ARRAY_RELEASE(run.blocks);
    return !run.has_failed;
}
