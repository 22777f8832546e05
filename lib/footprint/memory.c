/* Loads and stores: of private variables, which are followed, and of arguments, which are noted. */
#include "footprint/run.h"

#include "core/hash_table.h"
#include "footprint/touches.h"

enum { STEPS_OF_TOUCH = 16, STEPS_OF_STORE = 2, MAX_SCALAR_BYTES = 8 };

static const struct type offset_type = {TYPE_SIGNED, 1, sizeof(int64_t)};
static const struct region any_bytes = {.offset = -FARTHEST_BYTE, .run = 2 * FARTHEST_BYTE};

static void add_touch(struct run *run, struct touch touch, unsigned mode,
                      const struct region_axis *axes, int rank)
{
    touch.is_atomic = mode & MODE_ATOMIC;
    for (unsigned direction = MODE_READ; direction <= MODE_WRITE; direction <<= 1) {
        touch.writes = direction == MODE_WRITE;
        if (mode & direction)
            run->has_failed |= !ot_touches_add(run->footprint, touch, axes, rank);
    }
    run->steps -= STEPS_OF_TOUCH;
}

static void touch_any_bytes(struct run *run, uint32_t argument, unsigned mode)
{
    add_touch(run, (struct touch){.region = any_bytes, .argument = argument}, mode, NULL, 0);
    run->doubts++;
}

void ot_run_touch_all(struct run *run, unsigned mode)
{
    for (uint32_t i = 0; i < run->model->arguments.count; i++) {
        const struct model_argument *argument = &run->model->arguments.items[i];
        if (argument->type.kind == TYPE_POINTER && !argument->is_local)
            touch_any_bytes(run, i, argument->may_be_written ? mode : mode & ~(unsigned)MODE_WRITE);
    }
}

/* Each work-item touches `bytes` at the address, as many times as `repeat` says. */
static void touch_repeatedly(struct run *run, const struct value *address, int64_t bytes,
                             struct region_axis repeat, unsigned mode)
{
    if (!run_goes_on(run))
        return;
    if (address->kind == VALUE_UNKNOWN)
        ot_run_touch_all(run, mode);
    if (address->kind != VALUE_ARGUMENT)
        return;
    wide low, high;
    ot_value_bounds(&run->box, address, &low, &high);
    struct region_axis axes[BOX_VARIABLES + 1] = {repeat};
    int rank = 1;
    for (int v = 0; v < BOX_VARIABLES; v++)
        if (address->steps[v])
            axes[rank++] = (struct region_axis){run->box.counts[v], llabs(address->steps[v])};
    if (low < -FARTHEST_BYTE || high + (wide)repeat.count * repeat.stride > FARTHEST_BYTE ||
        rank > REGION_MAX_RANK) {
        if (ot_value_is_below(&run->box, address, FARTHEST_BYTE / 2) != IS_UNDECIDED)
            ot_value_is_below(&run->box, address, -FARTHEST_BYTE / 2);
        touch_any_bytes(run, address->object, mode);
        return;
    }
    struct touch touch = {
        .region = {.offset = (int64_t)low, .run = (int64_t)address->slack + bytes},
        .argument = address->object,
        .is_certain = run->is_certain && !address->slack};
    touch.key = XXH3_64bits_withSeed(axes, (size_t)rank * sizeof *axes, (uint64_t)low);
    touch.key = XXH3_64bits_withSeed(address->steps, sizeof address->steps, touch.key);
    touch.key += (uint64_t)bytes << 32 | address->object << 3 | (mode & MODE_ATOMIC);
    run->doubts += address->slack != 0;
    add_touch(run, touch, mode, axes, rank);
}

static void touch(struct run *run, const struct value *address, int64_t bytes, unsigned mode)
{
    touch_repeatedly(run, address, bytes, (struct region_axis){1, 0}, mode);
}

content_ref ot_run_content(struct run *run, const struct value *value, uint32_t bytes)
{
    if (value->kind == VALUE_UNKNOWN)
        return 0;
    run->steps -= STEPS_OF_STORE;
    if (ARRAY_PUSH(run->contents, (struct content){*value, bytes}))
        return run->contents.count - 1;
    run->has_failed = true;
    return 0;
}

static const struct variable *followed_variable(const struct run *run, const struct value *address)
{
    const struct variable *variable =
        address->kind == VALUE_VARIABLE ? &run->model->variables.items[address->object] : NULL;
    return variable && variable->cell_count ? variable : NULL;
}

/* The cell that starts at `offset` from the address, or null. */
static content_ref *cell_at(struct run *run, const struct value *address, uint32_t offset)
{
    const struct variable *variable = followed_variable(run, address);
    if (!variable)
        return NULL;
    if (!ot_value_is_constant(address)) {
        ot_box_enumerate(&run->box, address);
        return NULL;
    }
    wide at = address->constant + offset;
    if (at < 0 || at >= (wide)variable->cell_count * variable->cell_bytes ||
        (uint32_t)at % variable->cell_bytes)
        return NULL;
    return &run->cells[variable->first_cell + (uint32_t)at / variable->cell_bytes];
}

static void forget_escaped(struct run *run)
{
    for (uint32_t i = 0; i < run->model->variables.count; i++) {
        const struct variable *variable = &run->model->variables.items[i];
        if (variable->has_escaped)
            memset(&run->cells[variable->first_cell], 0, variable->cell_count * sizeof *run->cells);
    }
    run->steps -= run->model->variables.count / 8;
}

/* Forgets each scalar that a store may overwrite any part of. */
static void forget(struct run *run, const struct value *address, int64_t bytes)
{
    if (address->kind == VALUE_UNKNOWN)
        forget_escaped(run);
    const struct variable *variable = followed_variable(run, address);
    if (!variable)
        return;
    wide low, high;
    ot_value_bounds(&run->box, address, &low, &high);
    uint32_t c = low > MAX_SCALAR_BYTES && low < variable->bytes
                     ? (uint32_t)(low - MAX_SCALAR_BYTES) / variable->cell_bytes
                     : 0;
    for (; c < variable->cell_count && (wide)c * variable->cell_bytes < high + bytes; c++) {
        content_ref *cell = &run->cells[variable->first_cell + c];
        if ((wide)c * variable->cell_bytes + run->contents.items[*cell].bytes > low)
            *cell = 0;
    }
}

static struct value value_in(struct run *run, const content_ref *cell, struct type type)
{
    const struct content *content = &run->contents.items[cell ? *cell : 0];
    struct value value = content->value;
    if (content->bytes != type.lane_bytes || (type.kind == TYPE_REAL) != (value.kind == VALUE_REAL))
        return (struct value){0};
    return ot_value_convert(&run->box, &value, type);
}

/* False if the slice has no use for the address. */
static bool evaluate_address(struct run *run, node_ref ref, struct value *address)
{
    ot_run_evaluate(run, ref, address);
    return run->model->nodes.items[ref].is_used && run_goes_on(run);
}

void ot_run_load(struct run *run, const struct model_node *node, struct value *lanes)
{
    struct value address[MAX_LANES];
    bool is_known = evaluate_address(run, node->a, address);
    if (is_known && (node->spaces & SPACE_ARGUMENT))
        touch(run, address, type_bytes(node->type), node->mode);
    for (uint32_t lane = 0; lane < node->type.lanes && lane < MAX_LANES; lane++) {
        const content_ref *cell =
            is_known && node->is_used ? cell_at(run, address, lane * node->type.lane_bytes) : NULL;
        lanes[lane] = value_in(run, cell, node->type);
    }
}

/* Notes a write, and gives whether it may change a variable. */
static bool begin_store(struct run *run, const struct model_node *node, struct value *address)
{
    if (!evaluate_address(run, node->a, address))
        return false;
    if (node->spaces & SPACE_ARGUMENT)
        touch(run, address, type_bytes(node->type), node->mode);
    if (node->spaces & SPACE_PRIVATE)
        forget(run, address, type_bytes(node->type));
    return followed_variable(run, address);
}

void ot_run_store(struct run *run, const struct model_node *node, struct value *lanes)
{
    struct value address[MAX_LANES];
    ot_run_evaluate(run, node->b, lanes);
    if (!begin_store(run, node, address) || node->type.lanes > MAX_LANES)
        return;
    for (uint32_t lane = 0; lane < node->type.lanes; lane++) {
        content_ref *cell =
            lanes[lane].kind ? cell_at(run, address, lane * node->type.lane_bytes) : NULL;
        if (cell)
            *cell = ot_run_content(run, &lanes[lane], node->type.lane_bytes);
    }
}

void ot_run_copy(struct run *run, const struct model_node *node)
{
    struct value from[MAX_LANES], to[MAX_LANES];
    uint32_t bytes = type_bytes(node->type);
    bool is_known = evaluate_address(run, node->b, from);
    if (is_known && (node->source_spaces & SPACE_ARGUMENT))
        touch(run, from, bytes, MODE_READ);
    const struct variable *source = is_known ? followed_variable(run, from) : NULL;
    if (!begin_store(run, node, to) || !source)
        return;
    for (uint32_t offset = 0; offset < bytes; offset += source->cell_bytes) {
        content_ref *old = cell_at(run, from, offset), *cell = cell_at(run, to, offset);
        if (old && cell && offset + run->contents.items[*old].bytes <= bytes)
            *cell = *old;
    }
}

static bool evaluate_count(struct run *run, node_ref ref, int64_t *count)
{
    struct value value[MAX_LANES];
    ot_run_evaluate(run, ref, value);
    ot_box_enumerate(&run->box, value);
    *count = (int64_t)value->constant;
    return ot_value_is_constant(value) && value->constant >= 0 && value->constant <= UINT32_MAX;
}

void ot_run_touch(struct run *run, const struct model_node *node)
{
    struct value address[MAX_LANES];
    struct region_axis repeat;
    if (!evaluate_address(run, node->a, address))
        return;
    bool is_known = evaluate_count(run, node->b, &repeat.count);
    is_known &= evaluate_count(run, node->c, &repeat.stride);
    if (!is_known)
        address[0] = ot_value_offset(&run->box, address, &(struct value){0}, 1);
    if ((node->spaces & SPACE_PRIVATE) && (node->mode & MODE_WRITE))
        forget(run, address, UINT32_MAX);
    repeat.stride *= type_bytes(node->type);
    if (node->spaces & SPACE_ARGUMENT)
        touch_repeatedly(run, address, type_bytes(node->type),
                         is_known ? repeat : (struct region_axis){1, 0}, node->mode);
}

/* Gives whether the coordinate is inside the image. If it is not, it is moved to the edge. */
static enum truth clamp_coordinate(struct run *run, struct value *coordinate, int64_t extent)
{
    enum truth is_before = IS_UNDECIDED, is_within = IS_UNDECIDED;
    if (coordinate->kind == VALUE_INTEGER) {
        is_before = ot_value_is_below(&run->box, coordinate, 0);
        is_within = ot_value_is_below(&run->box, coordinate, extent);
    }
    if (is_before == IS_FALSE && is_within == IS_TRUE)
        return IS_TRUE;
    *coordinate = integer_value(is_within == IS_FALSE ? extent - 1 : 0);
    if (is_before == IS_TRUE || is_within == IS_FALSE)
        return IS_FALSE;
    coordinate->slack = extent - 1;
    return IS_UNDECIDED;
}

/* What a read beyond the edge gets depends on its sampler, and a write there is undefined. */
void ot_run_pixel(struct run *run, const struct model_node *node)
{
    struct value address[MAX_LANES], coordinates[MAX_LANES] = {0};
    ot_run_evaluate(run, node->a, address);
    ot_run_evaluate(run, node->b, coordinates);
    const struct launch_argument *image =
        address->kind == VALUE_ARGUMENT ? &run->arguments[address->object] : NULL;
    int64_t pixel_bytes = image ? image->pixel_bytes : 0, pitch = pixel_bytes;
    bool was_certain = run->is_certain, is_outside = false;
    for (int d = 0; pixel_bytes && d < node->number; d++) {
        is_outside |= clamp_coordinate(run, &coordinates[d], image->extent[d]) == IS_FALSE;
        ot_value_fit(&run->box, &coordinates[d], offset_type);
        address[0] = ot_value_offset(&run->box, address, &coordinates[d], pitch);
        pitch *= image->extent[d];
    }
    if (!pixel_bytes)
        address[0] = ot_value_offset(&run->box, address, &(struct value){0}, 1);
    run->is_certain &= !is_outside;
    if (!is_outside || node->mode == MODE_READ)
        touch(run, address, pixel_bytes, node->mode);
    run->is_certain = was_certain;
}
