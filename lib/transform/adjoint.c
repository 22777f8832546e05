#include "transform/adjoint.h"

#include "core/arithmetic.h"
#include "order/region.h"
#include "transform/box.h"
#include "transform/tape.h"

#include <string.h>

/* More terms than this are not compared with each other. */
enum { MAX_TILES = 256 };

struct term {
    struct geometry view; /* sorted */
    struct region region;
    struct held_tensor value; /* has the view's shape */
    struct stream *stream;    /* that has computed it */
    struct event *event;      /* or null */
    bool is_own;              /* nothing else has the value's memory, which is row-major */
    bool is_chosen;
};

/* A view with its strides falling, and without the axes along which it stays on one element. */
struct sorted_view {
    struct geometry geometry;
    int axes[OPTRACE_MAX_RANK]; /* where each came from */
};

struct span {
    int64_t first, end;
};

static struct sorted_view sorted(const struct geometry *view)
{
    struct sorted_view result = {.geometry.offset = view->offset};
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->shape[axis] == 1 || view->strides[axis] == 0)
            continue;
        int at = result.geometry.rank++;
        for (; at && view->strides[result.axes[at - 1]] < view->strides[axis]; at--)
            result.axes[at] = result.axes[at - 1];
        result.axes[at] = axis;
    }
    for (int at = 0; at < result.geometry.rank; at++) {
        result.geometry.shape[at] = view->shape[result.axes[at]];
        result.geometry.strides[at] = view->strides[result.axes[at]];
    }
    return result;
}

static struct span span_of(const struct region *region)
{
    return (struct span){region->offset, region_last(region) + 1};
}

static bool regions_equal(const struct region *a, const struct region *b)
{
    return a->offset == b->offset && a->run == b->run && a->rank == b->rank &&
           memcmp(a->axes, b->axes, (size_t)a->rank * sizeof *a->axes) == 0;
}

static bool fills(const struct region *region, struct span span)
{
    return region->rank == 0 && region->offset <= span.first &&
           region->offset + region->run >= span.end;
}

static void release_term(struct term *term)
{
    ot_let_go(&term->value);
    ot_stream_release(term->stream);
    if (term->event)
        ot_event_release(term->event);
}

/* The term's value, once the current stream has waited for it. */
static optrace_tensor value_of(struct context *context, const struct term *term)
{
    if (term->stream != context->ambient.stream && term->event)
        ot_op_wait_event(context, term->event, context->ambient.stream);
    else
        ot_op_wait_stream(context, context->ambient.stream, term->stream);
    return ot_held_handle(context, &term->value);
}

static void add_term(struct context *context, struct adjoint *adjoint, const struct geometry *view,
                     optrace_tensor value, bool records_event)
{
    struct term *last =
        adjoint->terms.count ? &adjoint->terms.items[adjoint->terms.count - 1] : NULL;
    /* Adding at once lets the memory of both go early. */
    if (last && last->stream == context->ambient.stream && ot_geometry_equal(&last->view, view)) {
        value = optrace_add(ot_held_handle(context, &last->value), value);
        release_term(last);
        adjoint->terms.count--;
    }
    if (ot_failed() || !ARRAY_RESERVE(adjoint->terms, 1))
        return;
    struct term *term = &adjoint->terms.items[adjoint->terms.count++];
    *term = (struct term){.view = *view, .stream = stream_retain(context->ambient.stream)};
    ot_region_of_geometry(&term->region, view);
    ot_hold(context, &term->value, tensor_of(value));
    term->event = records_event ? ot_event_new(false) : NULL;
    if (term->event)
        ot_op_record_event(context, term->event, term->stream);
}

/* Of two axes of a sorted view that may reach the same element, the shorter; or -1. */
static int overlapping_axis(const struct geometry *view)
{
    int64_t reach = 0;
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        if (view->strides[axis] <= reach)
            return view->shape[axis] < view->shape[axis + 1] ? axis : axis + 1;
        reach += (view->shape[axis] - 1) * view->strides[axis];
    }
    return -1;
}

void ot_adjoint_add(struct context *context, struct adjoint *adjoint, const struct geometry *view,
                    optrace_tensor value, bool records_event)
{
    struct geometry distinct = *view;
    for (int axis = 0; axis < view->rank; axis++)
        if (view->strides[axis] == 0)
            distinct.shape[axis] = 1;
    value = ot_fit_shape(value, &distinct);
    if (ot_failed())
        return;
    struct sorted_view order = sorted(view);
    struct geometry permuted = order.geometry;
    permuted.offset = geometry_of(value)->offset;
    for (int at = 0; at < permuted.rank; at++)
        permuted.strides[at] = geometry_of(value)->strides[order.axes[at]];
    value = ot_strided_view(context, tensor_of(value), &permuted);
    int axis = overlapping_axis(&order.geometry);
    if (axis < 0) {
        add_term(context, adjoint, &order.geometry, value, records_event);
        return;
    }
    /* Windows that overlap give a term for each position. */
    struct geometry part = order.geometry;
    part.shape[axis] = 1;
    for (int64_t i = 0; i < order.geometry.shape[axis] && !ot_failed(); i++) {
        ot_adjoint_add(context, adjoint, &part, optrace_narrow(value, axis, i, 1), records_event);
        part.offset += part.strides[axis];
    }
}

static void remove_chosen(struct adjoint *adjoint)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < adjoint->terms.count; i++) {
        if (adjoint->terms.items[i].is_chosen)
            release_term(&adjoint->terms.items[i]);
        else if (kept++ != i)
            adjoint->terms.items[kept - 1] = adjoint->terms.items[i];
    }
    adjoint->terms.count = kept;
}

/* The terms that have some of a view's elements. */
struct choice {
    uint32_t count;
    struct span span; /* of them and the view */
    int64_t elements;
    bool are_all_equal; /* to the view, as sets of elements */
};

static struct choice choose(struct adjoint *adjoint, const struct region *region)
{
    struct span own = span_of(region);
    struct choice choice = {.span = own, .are_all_equal = true};
    for (uint32_t i = 0; i < adjoint->terms.count; i++) {
        struct term *term = &adjoint->terms.items[i];
        struct span span = span_of(&term->region);
        term->is_chosen = span.first < own.end && own.first < span.end &&
                          ot_regions_overlap(&term->region, region);
        if (!term->is_chosen)
            continue;
        choice.count++;
        choice.span.first = min_i64(choice.span.first, span.first);
        choice.span.end = max_i64(choice.span.end, span.end);
        choice.elements += geometry_elements(&term->view);
        choice.are_all_equal &= regions_equal(&term->region, region);
    }
    return choice;
}

/* `buffer` is row-major, and starts with the element at `first`. */
static optrace_tensor view_in(struct context *context, optrace_tensor buffer, int64_t first,
                              struct geometry view)
{
    if (ot_failed())
        return NO_TENSOR;
    view.offset += geometry_of(buffer)->offset - first;
    return ot_strided_view(context, tensor_of(buffer), &view);
}

static bool tile_their_span(const struct adjoint *adjoint, const struct choice *choice)
{
    if (choice->elements != choice->span.end - choice->span.first || choice->count > MAX_TILES)
        return false;
    const struct term *terms = adjoint->terms.items;
    for (uint32_t i = 0; i < adjoint->terms.count; i++)
        for (uint32_t k = 0; terms[i].is_chosen && k < i; k++)
            if (terms[k].is_chosen && ot_regions_overlap(&terms[i].region, &terms[k].region))
                return false;
    return true;
}

/* Padding costs a pass over the whole span, so it is for views that have much of it. */
static bool is_large_box(struct box *box, const struct geometry *view, struct span span)
{
    int64_t length = span.end - span.first;
    return geometry_elements(view) * 4 >= length && ot_find_box(box, view, span.first, length);
}

/* As for a stencil or a convolution. Null unless each chosen term is a large box. */
static optrace_tensor sum_of_boxes(struct context *context, const struct adjoint *adjoint,
                                   const struct choice *choice)
{
    const struct term *terms = adjoint->terms.items;
    struct box box;
    for (uint32_t i = 0; i < adjoint->terms.count; i++)
        if (terms[i].is_chosen && !is_large_box(&box, &terms[i].view, choice->span))
            return NO_TENSOR;
    optrace_tensor sum = NO_TENSOR;
    for (uint32_t i = 0; i < adjoint->terms.count; i++) {
        if (!terms[i].is_chosen || !is_large_box(&box, &terms[i].view, choice->span))
            continue;
        optrace_tensor padded = ot_pad_box(&box, value_of(context, &terms[i]));
        sum = sum.id ? optrace_add(sum, padded) : padded;
    }
    return sum;
}

/* Into `base`, if that is set. Terms that tile the span need no zeros under them. */
static optrace_tensor sum_in_place(struct context *context, const struct adjoint *adjoint,
                                   const struct choice *choice, const struct term *base,
                                   bool is_tiled)
{
    int64_t first = choice->span.first, length = choice->span.end - first;
    optrace_tensor buffer = base ? value_of(context, base) : NO_TENSOR;
    if (base && !base->is_own)
        buffer = optrace_clone(buffer);
    for (uint32_t i = 0; i < adjoint->terms.count && !ot_failed(); i++) {
        const struct term *term = &adjoint->terms.items[i];
        if (!term->is_chosen || term == base)
            continue;
        if (!buffer.id)
            buffer =
                (is_tiled ? optrace_empty : optrace_zeros)(term->value.tensor.dtype, 1, &length);
        optrace_tensor part = view_in(context, buffer, first, term->view);
        optrace_tensor value = value_of(context, term);
        optrace_copy(part, is_tiled ? value : optrace_add(part, value));
    }
    return buffer;
}

/* Replaces the chosen terms by one that fills the span, and gives it. */
static struct term *replace_chosen(struct context *context, struct adjoint *adjoint,
                                   struct span span, optrace_tensor buffer, bool is_own)
{
    int64_t length = span.end - span.first;
    struct geometry all = {.rank = 1, .offset = span.first, .shape = {length}, .strides = {1}};
    remove_chosen(adjoint);
    add_term(context, adjoint, &all, optrace_reshape(buffer, 1, &length), false);
    if (ot_failed())
        return NULL;
    struct term *merged = &adjoint->terms.items[adjoint->terms.count - 1];
    merged->is_own = is_own;
    merged->is_chosen = true;
    return merged;
}

/* Leaves one chosen term, which is row-major. It may widen the span to whole rows of the view. */
static struct term *merge(struct context *context, struct adjoint *adjoint, struct choice *choice,
                          const struct region *wanted)
{
    const struct term *base = NULL;
    for (uint32_t i = 0; i < adjoint->terms.count; i++) {
        const struct term *term = &adjoint->terms.items[i];
        if (term->is_chosen && fills(&term->region, choice->span) && (!base || term->is_own))
            base = term;
    }
    if (base && choice->count == 1)
        return replace_chosen(context, adjoint, choice->span,
                              optrace_contiguous(value_of(context, base)), base->is_own);
    bool is_tiled = !base && tile_their_span(adjoint, choice);
    if (!base && !is_tiled && wanted->rank) {
        choice->span.first -= choice->span.first % wanted->axes[0].stride;
        choice->span.end = round_up(choice->span.end, wanted->axes[0].stride);
    }
    optrace_tensor buffer = is_tiled ? NO_TENSOR : sum_of_boxes(context, adjoint, choice);
    if (!buffer.id)
        buffer = sum_in_place(context, adjoint, choice, base, is_tiled);
    return replace_chosen(context, adjoint, choice->span, buffer, true);
}

/* Gives the view's part of the one chosen term, and leaves zeros in its place. */
static optrace_tensor cut_out(struct context *context, struct adjoint *adjoint,
                              const struct term *whole, const struct geometry *view)
{
    struct span span = span_of(&whole->region);
    struct geometry order = sorted(view).geometry;
    optrace_tensor buffer = value_of(context, whole);
    optrace_tensor part = view_in(context, buffer, span.first, *view);
    struct box box;
    if (is_large_box(&box, &order, span)) {
        optrace_tensor is_cut =
            ot_pad_box(&box, optrace_ones(OPTRACE_BOOL, order.rank, order.shape));
        buffer = optrace_where(is_cut, optrace_scalar(0), buffer);
    } else {
        if (whole->is_own)
            part = optrace_clone(part);
        else
            buffer = optrace_clone(buffer);
        optrace_fill(view_in(context, buffer, span.first, *view), 0);
    }
    replace_chosen(context, adjoint, span, buffer, true);
    return part;
}

/* Sorted views of the same elements list them in the same order. */
static optrace_tensor sum_of_equals(struct context *context, struct adjoint *adjoint,
                                    const struct geometry *view)
{
    struct sorted_view order = sorted(view);
    optrace_tensor sum = NO_TENSOR;
    for (uint32_t i = 0; i < adjoint->terms.count; i++) {
        struct term *term = &adjoint->terms.items[i];
        if (!term->is_chosen)
            continue;
        term->is_own = false;
        optrace_tensor value =
            optrace_reshape(value_of(context, term), order.geometry.rank, order.geometry.shape);
        sum = sum.id ? optrace_add(sum, value) : value;
    }
    if (ot_failed())
        return NO_TENSOR;
    struct geometry unsorted = *view;
    unsorted.offset = geometry_of(sum)->offset;
    for (int at = 0; at < order.geometry.rank; at++)
        unsorted.strides[order.axes[at]] = geometry_of(sum)->strides[at];
    return ot_strided_view(context, tensor_of(sum), &unsorted);
}

optrace_tensor ot_adjoint_take(struct context *context, struct adjoint *adjoint,
                               const struct geometry *view, enum adjoint_use use)
{
    struct region region;
    ot_region_of_geometry(&region, view);
    struct choice choice = choose(adjoint, &region);
    if (!choice.count)
        return NO_TENSOR;
    struct term *merged = choice.are_all_equal ? NULL : merge(context, adjoint, &choice, &region);
    if (ot_failed())
        return NO_TENSOR;
    if (!merged || fills(&region, choice.span)) {
        optrace_tensor sum = sum_of_equals(context, adjoint, view);
        if (use != ADJOINT_READ)
            remove_chosen(adjoint);
        return sum;
    }
    if (use == ADJOINT_CLEAR)
        return cut_out(context, adjoint, merged, view);
    merged->is_own = false;
    return view_in(context, value_of(context, merged), choice.span.first, *view);
}

void ot_adjoint_release(struct adjoint *adjoint)
{
    for (uint32_t i = 0; i < adjoint->terms.count; i++)
        release_term(&adjoint->terms.items[i]);
    ARRAY_RELEASE(adjoint->terms);
}
