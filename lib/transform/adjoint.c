#include "transform/adjoint.h"

#include "core/arithmetic.h"
#include "order/region.h"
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

/* Replaces the chosen terms by one that fills their span and is row-major, and gives it. */
static struct term *merge(struct context *context, struct adjoint *adjoint,
                          const struct choice *choice, bool must_own)
{
    struct term *base = NULL, *some = NULL;
    for (struct term *term = adjoint->terms.items;
         term < adjoint->terms.items + adjoint->terms.count; term++) {
        some = term->is_chosen ? term : some;
        if (term->is_chosen && fills(&term->region, choice->span) && (!base || term->is_own))
            base = term;
    }
    int64_t first = choice->span.first, length = choice->span.end - first;
    optrace_dtype dtype = some->value.tensor.dtype;
    bool is_tiled = !base && tile_their_span(adjoint, choice);
    bool is_own = !base || base->is_own || must_own || choice->count > 1;
    optrace_tensor buffer = base ? value_of(context, base)
                                 : (is_tiled ? optrace_empty : optrace_zeros)(dtype, 1, &length);
    if (base && !base->is_own)
        buffer = is_own ? optrace_clone(buffer) : optrace_contiguous(buffer);
    for (uint32_t i = 0; i < adjoint->terms.count && !ot_failed(); i++) {
        const struct term *term = &adjoint->terms.items[i];
        if (!term->is_chosen || term == base)
            continue;
        optrace_tensor part = view_in(context, buffer, first, term->view);
        optrace_tensor value = value_of(context, term);
        optrace_copy(part, is_tiled ? value : optrace_add(part, value));
    }
    remove_chosen(adjoint);
    struct geometry all = {.rank = 1, .offset = first, .shape = {length}, .strides = {1}};
    add_term(context, adjoint, &all, optrace_reshape(buffer, 1, &length), false);
    if (ot_failed())
        return NULL;
    struct term *merged = &adjoint->terms.items[adjoint->terms.count - 1];
    merged->is_own = is_own;
    return merged;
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
    bool is_whole = fills(&region, choice.span);
    struct term *merged = choice.are_all_equal
                              ? NULL
                              : merge(context, adjoint, &choice, use == ADJOINT_CLEAR && !is_whole);
    if (ot_failed())
        return NO_TENSOR;
    if (!merged || is_whole) {
        if (merged)
            merged->is_chosen = true;
        optrace_tensor sum = sum_of_equals(context, adjoint, view);
        if (use != ADJOINT_READ)
            remove_chosen(adjoint);
        return sum;
    }
    optrace_tensor part = view_in(context, value_of(context, merged), choice.span.first, *view);
    if (use != ADJOINT_CLEAR) {
        merged->is_own = false;
        return part;
    }
    optrace_tensor gradient = optrace_clone(part);
    optrace_fill(part, 0);
    return gradient;
}

void ot_adjoint_release(struct adjoint *adjoint)
{
    for (uint32_t i = 0; i < adjoint->terms.count; i++)
        release_term(&adjoint->terms.items[i]);
    ARRAY_RELEASE(adjoint->terms);
}
