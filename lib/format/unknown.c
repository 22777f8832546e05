#include "format/unknown.h"

#include <string.h>

bool ot_unknowns_begin(struct unknowns *unknowns, const struct interpreter *interpreter)
{
    const struct program *program = interpreter->program;
    *unknowns = (struct unknowns){.interpreter = interpreter};
    if (ot_program_has_unknown_symbols(program))
        unknowns->of_name = ot_alloc_zeroed(program->names.count, sizeof *unknowns->of_name);
    return !ot_failed();
}

void ot_unknowns_release(struct unknowns *unknowns)
{
    ot_free(unknowns->of_name);
    ARRAY_RELEASE(unknowns->slacks);
}

static bool is_unknown(const struct program *program, const struct argument *argument)
{
    const struct symbol *symbol = symbol_in(program, argument);
    return symbol && !symbol->is_known;
}

/* A result's length is fixed if it repeats a fixed length or a number among the arguments, and no
 * open one. A mistake here only makes more ranges wide. */
static bool is_open_length(const struct unknowns *unknowns, const struct statement *statement,
                           int64_t length)
{
    const struct program *program = unknowns->interpreter->program;
    bool has_open = false, repeats_fixed = length == 1;
    for (uint32_t i = statement->first_argument; i < statement->end_argument; i++) {
        const struct argument *argument = &program->arguments.items[i];
        const struct tensor *tensor = interpreter_tensor(unknowns->interpreter, argument);
        if (argument->kind == ARGUMENT_WHOLE || symbol_in(program, argument)) {
            bool is_open = is_unknown(program, argument),
                 repeats = whole_in(program, argument) == length;
            if (is_open && repeats)
                return true;
            has_open |= is_open;
            repeats_fixed |= repeats;
        }
        for (int axis = 0; tensor && axis < tensor->geometry.rank; axis++) {
            bool is_open = unknowns->of_name[argument->name].open_axes >> axis & 1;
            if (is_open && tensor->geometry.shape[axis] == length)
                return true;
            has_open |= is_open;
            repeats_fixed |= tensor->geometry.shape[axis] == length;
        }
    }
    return has_open && !repeats_fixed;
}

static bool steps(const struct geometry *geometry, int axis)
{
    return geometry->shape[axis] > 1 && geometry->strides[axis];
}

static bool is_within_slack(const struct geometry *slack, int64_t stride)
{
    for (int i = 0; i < slack->rank; i++)
        if (slack->strides[i] <= stride && stride <= (slack->shape[i] - 1) * slack->strides[i])
            return true;
    return false;
}

static void add_axis(struct geometry *slack, const struct geometry *view, int axis)
{
    if (!steps(view, axis) || is_within_slack(slack, view->strides[axis]) ||
        slack->rank == OPTRACE_MAX_RANK)
        return;
    slack->shape[slack->rank] = view->shape[axis];
    slack->strides[slack->rank++] = view->strides[axis];
}

/* All the elements that a wide view may hold. */
static struct geometry bound_of(const struct unknowns *unknowns, const struct unknown *unknown,
                                const struct geometry *view)
{
    struct geometry bound = unknowns->slacks.items[unknown->slack - 1];
    for (int axis = 0; !unknown->is_frozen && axis < view->rank; axis++)
        add_axis(&bound, view, axis);
    return bound;
}

static bool set_slack(struct unknowns *unknowns, struct unknown *unknown,
                      const struct geometry *slack)
{
    unknown->slack = unknowns->slacks.count + 1;
    return ARRAY_PUSH(unknowns->slacks, *slack);
}

/* Gives the axis of which a view op takes a range, or -1. */
static int range_axis(const struct program *program, const struct statement *statement, int rank)
{
    const struct op_info *info = &ot_ops[statement->op];
    if (info->parameter_count < 3 || info->parameters[1].type != TYPE_INT ||
        info->parameters[2].type != TYPE_INT64)
        return -1;
    int axis = (int)arguments_of(program, statement)[1].whole;
    return axis < 0 ? axis + rank : axis;
}

static bool follow_range(struct unknowns *unknowns, const struct statement *statement, int axis,
                         const struct geometry *from, const struct geometry *to)
{
    const struct program *program = unknowns->interpreter->program;
    const struct argument *arguments = arguments_of(program, statement);
    struct unknown *unknown = &unknowns->of_name[statement->result];
    bool is_open = unknowns->of_name[arguments->name].open_axes >> axis & 1;
    bool depends = unknown->is_skewed || (is_open && to->rank == from->rank && !to->shape[axis]);
    for (int i = 2; i < ot_ops[statement->op].parameter_count; i++)
        depends |=
            is_unknown(program, &arguments[i]) || (is_open && whole_in(program, &arguments[i]) < 0);
    if (unknown->is_frozen || (!depends && !unknown->slack))
        return true;
    struct geometry slack = {.offset = from->offset};
    if (unknown->slack)
        slack = unknowns->slacks.items[unknown->slack - 1];
    if (depends)
        add_axis(&slack, from, axis);
    else if (!is_within_slack(&slack, from->strides[axis]))
        slack.offset += to->offset - from->offset;
    return set_slack(unknowns, unknown, &slack);
}

static bool only_moves_axes(const struct geometry *from, const struct geometry *to)
{
    for (int axis = 0; axis < to->rank; axis++) {
        bool is_found = !steps(to, axis);
        for (int old = 0; old < from->rank; old++)
            is_found |=
                from->shape[old] == to->shape[axis] && from->strides[old] == to->strides[axis];
        if (!is_found)
            return false;
    }
    return true;
}

/* A reshape moves no element by an unknown amount if it changes only the axes after an open first
 * one, or only those before the open ones. */
static bool reshape_skews(const struct geometry *from, unsigned from_open,
                          const struct geometry *to, unsigned to_open)
{
    if (from_open <= 1 && to_open <= 1)
        return false;
    int tail = from_open ? from->rank - __builtin_ctz(from_open) : 0;
    return !tail || tail > to->rank ||
           memcmp(from->shape + from->rank - tail, to->shape + to->rank - tail,
                  (size_t)tail * sizeof *to->shape) != 0;
}

bool ot_unknowns_follow(struct unknowns *unknowns, const struct statement *statement,
                        const struct tensor *result, const struct tensor *base)
{
    if (!unknowns->of_name)
        return true;
    const struct program *program = unknowns->interpreter->program;
    const struct geometry *to = &result->geometry;
    struct unknown before = {0}, *unknown = &unknowns->of_name[statement->result];
    if (base)
        before = unknowns->of_name[arguments_of(program, statement)->name];
    *unknown = before;
    unknown->open_axes = 0;
    for (int axis = 0; axis < to->rank; axis++)
        if (is_open_length(unknowns, statement, to->shape[axis]))
            unknown->open_axes |= (uint8_t)(1U << axis);
    if (!base)
        return true;
    const struct geometry *from = &base->geometry;
    int axis = range_axis(program, statement, from->rank);
    if (axis >= 0)
        return follow_range(unknowns, statement, axis, from, to);
    /* As the offset of a diagonal, such a number may pick any part of the base. */
    if (ot_ops[statement->op].parameter_count > 1 &&
        is_unknown(program, &arguments_of(program, statement)[1])) {
        struct geometry bound = before.slack ? bound_of(unknowns, &before, from) : *from;
        unknown->is_frozen = true;
        return set_slack(unknowns, unknown, &bound);
    }
    if (only_moves_axes(from, to))
        return true;
    unknown->is_skewed |= reshape_skews(from, before.open_axes, to, unknown->open_axes);
    if (!before.slack)
        return true;
    struct geometry bound = bound_of(unknowns, &before, from);
    unknown->is_frozen = true;
    return set_slack(unknowns, unknown, &bound);
}

bool ot_unknowns_region(const struct unknowns *unknowns, uint32_t name, const struct tensor *tensor,
                        struct region *region)
{
    const struct geometry *view = &tensor->geometry;
    bool is_wide = unknowns->of_name && unknowns->of_name[name].slack && tensor->storage->bytes;
    struct geometry bound;
    if (is_wide) {
        bound = bound_of(unknowns, &unknowns->of_name[name], view);
        view = &bound;
    }
    ot_region_of_view(region, dtype_bytes(tensor->dtype), view->offset, view->rank, view->shape,
                      view->strides);
    return is_wide;
}
