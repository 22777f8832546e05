/* Prints a load whose every index is computed. Where the lanes turn out to be neighbours and inside
 * the tensor, as nearly all of a stencil's are, it is one ordinary load. */
#include "codegen/nest.h"

#include <string.h>

struct pick {
    struct nest *nest;
    struct printer *printer;
    const struct value *value;
    const struct nest_access *access;
    const uint32_t *indices;
    int rank;
    optrace_dtype dtype;        /* in memory */
    struct scalar mask_or_fill; /* which of the two, its op says */
};

static bool varies_by_lane(const struct nest *nest, uint32_t value)
{
    return nest->lanes > 1 && nest->values[value].axes >> nest->lane_axis & 1;
}

/* Whether each lane is known to be one more than the lane before it. A value that is held for a
 * later pass does not count, since it must be printed whichever way the load goes. */
static bool counts_up(const struct nest *nest, uint32_t index)
{
    const struct value *value = &nest->body->values.items[index];
    if (nest->values[index].is_held)
        return false;
    if (value->kind == VALUE_INDEX)
        return nest->accesses[value->subject].strides[nest->lane_axis] == 1;
    if (value->kind != VALUE_APPLY)
        return false;
    if (value->code == PRIMITIVE_ADD && !varies_by_lane(nest, value->operands[0]))
        return counts_up(nest, value->operands[1]);
    return (value->code == PRIMITIVE_ADD || value->code == PRIMITIVE_SUB) &&
           !varies_by_lane(nest, value->operands[1]) && counts_up(nest, value->operands[0]);
}

/* Whether an index is a position that has been shifted or bounded, and so will not jump about. */
static bool follows_position(const struct nest *nest, uint32_t index)
{
    const struct value *value = &nest->body->values.items[index];
    if (value->kind != VALUE_APPLY || !nest->values[index].axes)
        return value->kind == VALUE_INDEX || !nest->values[index].axes;
    int varying = 0;
    uint32_t operand = 0;
    for (int k = 0; k < value->operand_count; k++) {
        if (nest->values[value->operands[k]].axes) {
            varying++;
            operand = value->operands[k];
        }
    }
    return varying == 1 && value->code != PRIMITIVE_MUL && follows_position(nest, operand);
}

/* For a value that counts up. It computes no other lane. */
static struct scalar first_lane(struct nest *nest, uint32_t index)
{
    const struct value *value = &nest->body->values.items[index];
    struct printer *printer = &nest->printer;
    if (!varies_by_lane(nest, index))
        return ot_nest_value(nest, index);
    if (value->kind == VALUE_APPLY) {
        struct scalar operands[2] = {first_lane(nest, value->operands[0])};
        operands[1] = first_lane(nest, value->operands[1]);
        return printer->handler.apply(&printer->handler, (enum primitive)value->code, operands);
    }
    struct text position = ot_nest_address(nest, value->subject);
    struct scalar first = ot_print_value(printer, OPTRACE_I64, 1, "%s", ot_text_string(&position));
    ot_nest_release_address(nest, &position);
    return first;
}

static struct scalar named(struct printer *printer, struct phrase name)
{
    return ot_print_value(printer, OPTRACE_I64, 1, "%s", name.string);
}

static struct scalar in_all_lanes(struct printer *printer, struct scalar holds)
{
    struct snippet_use use = {.name = "all_lanes", .lanes = holds.lanes};
    return ot_print_value(printer, OPTRACE_BOOL, 1, "-%s(t%u)",
                          ot_print_helper(printer, use).string, holds.ref);
}

/* Where some indices lead, and whether all of them are in range. */
struct destination {
    struct scalar offset, is_inside;
};

/* `run` is null, or the number of neighbours of which the index is the first. */
static struct scalar is_in_range(struct printer *printer, struct scalar index, struct phrase size,
                                 const char *run)
{
    struct scalar_handler *handler = &printer->handler;
    if (run)
        return ot_print_value(printer, OPTRACE_BOOL, 1,
                              "-((ulong)t%u < (ulong)(%s < %s ? 0 : %s - %s + 1))", index.ref,
                              size.string, run, size.string, run);
    if (!prints_vectors(printer, index.lanes))
        return ot_print_value(printer, OPTRACE_BOOL, index.lanes, "-((ulong)%s < (ulong)%s)",
                              ot_print_operand(printer, index, index.lanes).string, size.string);
    struct scalar from_start =
        APPLY(handler, LE, ot_scalar_literal(handler, OPTRACE_I64, 0), index);
    return APPLY(handler, AND, from_start, APPLY(handler, LT, index, named(printer, size)));
}

/* The index on `run_axis`, if that is not -1, is the first of a lane each. */
static struct destination locate(const struct pick *pick, const struct scalar *indices,
                                 int run_axis)
{
    struct printer *printer = pick->printer;
    struct scalar_handler *handler = &printer->handler;
    struct phrase lanes = ot_phrase("%d", pick->nest->lanes);
    const char *run = pick->nest->lane_count ? pick->nest->lane_count : lanes.string;
    struct destination to = {0};
    for (int axis = 0; axis < pick->rank; axis++) {
        struct phrase stride = pick->access->picked[axis].stride;
        struct scalar step = indices[axis];
        struct scalar fits = is_in_range(printer, step, pick->access->picked[axis].size,
                                         axis == run_axis ? run : NULL);
        if (strcmp(stride.string, "1") != 0)
            step = APPLY(handler, MUL, step, named(printer, stride));
        to.is_inside = axis ? APPLY(handler, AND, to.is_inside, fits) : fits;
        to.offset = axis ? APPLY(handler, ADD, to.offset, step) : step;
    }
    return to;
}

static void report_bad_indices(const struct pick *pick, const struct scalar *indices,
                               struct scalar is_inside)
{
    struct printer *printer = pick->printer;
    struct scalar_handler *handler = &printer->handler;
    struct scalar is_fine = APPLY(handler, OR, is_inside, APPLY(handler, NOT, pick->mask_or_fill));
    if (prints_vectors(printer, is_fine.lanes))
        is_fine = in_all_lanes(printer, is_fine);
    ot_print_open(printer, "%sif (!%s)",
                  is_fine.lanes > 1 ? ot_phrase("EACH(l, %d) ", is_fine.lanes).string : "",
                  ot_print_operand(printer, is_fine, is_fine.lanes).string);
    struct phrase fault = ot_print_fault_slot(printer, (uint32_t)pick->value->constant.whole);
    struct phrase check = ot_print_helper(printer, (struct snippet_use){.name = "check_index"});
    for (int axis = 0; axis < pick->rank; axis++) {
        struct scalar index = indices[axis], mask = pick->mask_or_fill;
        int lanes = index.lanes > mask.lanes ? index.lanes : mask.lanes;
        const char *size = pick->access->picked[axis].size.string;
        struct phrase masked = ot_print_operand(printer, mask, lanes);
        struct phrase checked = ot_print_operand(printer, index, lanes);
        struct snippet_use each_lane = {.name = "check_lanes", .lanes = lanes};
        if (prints_vectors(printer, lanes))
            ot_print_line(printer, "%s(%s, %s, %s, %s);",
                          ot_print_helper(printer, each_lane).string, masked.string, checked.string,
                          size, fault.string);
        else
            ot_print_line(printer, "if (%s) %s(%s, %s, %s);", masked.string, check.string,
                          checked.string, size, fault.string);
    }
    ot_nest_close(pick->nest);
}

/* A lane that is outside reads the tensor's first element. */
static struct scalar pick_each_lane(const struct pick *pick)
{
    struct scalar_handler *handler = &pick->printer->handler;
    struct scalar indices[OPTRACE_MAX_RANK];
    for (int axis = 0; axis < pick->rank; axis++)
        indices[axis] = ot_nest_value(pick->nest, pick->indices[axis]);
    struct destination to = locate(pick, indices, -1);
    if (pick->value->code == OP_PICK)
        report_bad_indices(pick, indices, to.is_inside);
    struct scalar zero = ot_scalar_literal(handler, OPTRACE_I64, 0);
    struct scalar offset = APPLY(handler, SELECT, to.is_inside, to.offset, zero);
    struct scalar loaded =
        ot_print_scattered_load(pick->printer, pick->dtype, pick->access->base.string, offset);
    if (pick->value->code == OP_PICK)
        return ot_print_nan_outside(pick->printer, loaded, to.is_inside);
    loaded = handler->cast(handler, loaded, pick->value->type);
    return APPLY(handler, SELECT, to.is_inside, loaded, pick->mask_or_fill);
}

static struct scalar load_run(const struct pick *pick, struct scalar offset, int axis)
{
    struct printer *printer = pick->printer;
    struct phrase pointer = ot_phrase("%s + t%u", pick->access->base.string, offset.ref);
    struct lanes_in_memory run = {pick->dtype, pointer.string, pick->nest->lanes,
                                  pick->access->picked[axis].stride.string, pick->nest->lane_count};
    bool walks = ot_is_whole_vector(&run);
    for (int other = 0; other < pick->rank; other++)
        walks &= other == axis || follows_position(pick->nest, pick->indices[other]);
    if (walks)
        ot_nest_prefetch_run(pick->nest, run.pointer, run.dtype);
    return printer->handler.cast(&printer->handler, ot_print_load(printer, &run),
                                 pick->value->type);
}

/* Only the index on `axis` differs from lane to lane. */
static struct scalar pick_run_if_possible(const struct pick *pick, int axis, bool is_known_run)
{
    struct nest *nest = pick->nest;
    struct printer *printer = pick->printer;
    struct scalar_handler *handler = &printer->handler;
    struct scalar firsts[OPTRACE_MAX_RANK];
    for (int other = 0; other < pick->rank; other++)
        firsts[other] = is_known_run ? first_lane(nest, pick->indices[other])
                                     : ot_nest_value(nest, pick->indices[other]);
    struct scalar index = firsts[axis];
    if (!is_known_run)
        firsts[axis] = ot_print_value(printer, OPTRACE_I64, 1, "t%u.s0", index.ref);
    struct destination to = locate(pick, firsts, axis);
    if (!is_known_run) {
        struct scalar lane = ot_print_lane_numbers(printer, OPTRACE_I64, nest->lanes);
        struct scalar follows = APPLY(handler, EQ, index, APPLY(handler, ADD, firsts[axis], lane));
        to.is_inside = APPLY(handler, AND, to.is_inside, in_all_lanes(printer, follows));
    }
    struct scalar result =
        ot_print_widened(printer, ot_scalar_literal(handler, pick->value->type, 0), nest->lanes);
    ot_print_open(printer, "if (LIKELY(t%u))", to.is_inside.ref);
    ot_print_assign(printer, result, load_run(pick, to.offset, axis));
    ot_nest_close(nest);
    ot_print_open(printer, "else");
    ot_print_assign(printer, result, pick_each_lane(pick));
    ot_nest_close(nest);
    return result;
}

struct scalar ot_print_pick(struct nest *nest, uint32_t index)
{
    const struct value *value = &nest->body->values.items[index];
    uint32_t storage = nest->body->accesses.items[value->subject].storage;
    struct pick pick = {.nest = nest,
                        .printer = &nest->printer,
                        .value = value,
                        .access = &nest->accesses[value->subject],
                        .indices = value->operands + 1,
                        .rank = value->operand_count - 1,
                        .dtype = nest->printer.graph->storages.items[storage].dtype,
                        .mask_or_fill = ot_nest_value(nest, value->operands[0])};
    int varying = 0, run_axis = 0;
    for (int axis = 0; axis < pick.rank; axis++) {
        if (varies_by_lane(nest, pick.indices[axis])) {
            varying++;
            run_axis = axis;
        }
    }
    if (varying == 1 && counts_up(nest, pick.indices[run_axis]))
        return pick_run_if_possible(&pick, run_axis, true);
    /* An index that is clamped, or wraps around, is a run nearly everywhere. */
    if (varying == 1 && prints_vectors(pick.printer, nest->lanes) && !nest->lane_count)
        return pick_run_if_possible(&pick, run_axis, false);
    return pick_each_lane(&pick);
}
