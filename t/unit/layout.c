/* Layouts and reshapes, against the offset of every single element. */
#include "schedule/layout.h"

#include "support/random.h"
#include "support/tap.h"

enum { TRIALS = 20000, MAX_RANK = 4 };

static uint64_t seed = 1;

static int64_t geometry_offset(const struct geometry *geometry, int64_t position)
{
    int64_t offset = geometry->offset;
    for (int axis = geometry->rank - 1; axis >= 0; axis--) {
        offset += position % geometry->shape[axis] * geometry->strides[axis];
        position /= geometry->shape[axis];
    }
    return offset;
}

static struct layout layout_of(const struct geometry *plain)
{
    struct sized_geometry geometry = ot_sized_constants(plain);
    return ot_layout_of(&geometry);
}

static int64_t layout_offset(const struct layout *layout, int64_t position)
{
    int64_t offset = size_actual(layout->offset);
    for (int axis = 0; axis < layout->rank; axis++) {
        offset += position % size_actual(layout->sizes[axis]) * size_actual(layout->strides[axis]);
        position /= size_actual(layout->sizes[axis]);
    }
    return offset;
}

static int64_t layout_elements(const struct layout *layout)
{
    int64_t elements = 1;
    for (int axis = 0; axis < layout->rank; axis++)
        elements *= size_actual(layout->sizes[axis]);
    return elements;
}

static struct geometry random_shape(int64_t elements)
{
    int rank = (int)random_between(&seed, 1, MAX_RANK);
    int64_t shape[MAX_RANK] = {1, 1, 1, 1};
    for (int64_t factor = 2; elements > 1; factor++)
        for (; elements % factor == 0; elements /= factor)
            shape[random_between(&seed, 0, rank - 1)] *= factor;
    struct geometry geometry;
    ot_geometry_row_major(&geometry, rank, shape);
    return geometry;
}

static void swap(int64_t *list, int64_t a, int64_t b)
{
    int64_t first = list[a];
    list[a] = list[b];
    list[b] = first;
}

/* A view of that many elements: reshaped, then transposed, sliced or expanded a few times. */
static struct geometry random_view(int64_t elements)
{
    struct geometry view = random_shape(elements);
    for (int64_t changes = random_between(&seed, 0, 3); changes > 0; changes--) {
        int64_t axis = random_between(&seed, 0, view.rank - 1), kind = random_between(&seed, 0, 4);
        if (kind < 2) {
            swap(view.shape, 0, axis);
            swap(view.strides, 0, axis);
        } else if (kind < 4) {
            int64_t start = random_between(&seed, 0, view.shape[axis] / 2), step = kind - 1;
            view.offset += start * view.strides[axis];
            view.shape[axis] = (view.shape[axis] - start + step - 1) / step;
            view.strides[axis] *= step;
        } else {
            view.shape[axis] = random_between(&seed, 1, 3);
            view.strides[axis] = 0;
        }
    }
    return view;
}

static int64_t random_count(void)
{
    static const int64_t counts[] = {1, 7, 12, 16, 24, 30, 36, 64, 72, 120};
    return counts[random_between(&seed, 0, sizeof counts / sizeof *counts - 1)];
}

static bool same_map(const struct geometry *a, const struct geometry *b)
{
    bool same = geometry_elements(a) == geometry_elements(b);
    for (int64_t at = 0; same && at < geometry_elements(a); at++)
        same = geometry_offset(a, at) == geometry_offset(b, at);
    return same;
}

static void test_layout_of(void)
{
    bool right = true, canonical = true;
    int equal_pairs = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        int64_t elements = random_count();
        struct geometry a = random_view(elements), b = random_view(elements);
        struct layout first = layout_of(&a), second = layout_of(&b);
        for (int64_t at = 0; at < geometry_elements(&a); at++)
            right &= layout_offset(&first, at) == geometry_offset(&a, at);
        canonical &= ot_layouts_equal(&first, &second) == same_map(&a, &b);
        equal_pairs += same_map(&a, &b);
    }
    tap_ok(right, "a view's layout gives each element's offset");
    tap_ok(canonical && equal_pairs > TRIALS / 20, "layouts are equal just when their maps are");
}

static void test_compose(void)
{
    int composed = 0, wrong = 0, missed = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        struct geometry outer = random_view(random_count());
        struct geometry inner = random_view(geometry_elements(&outer));
        struct layout first = layout_of(&inner), second = layout_of(&outer), result;
        struct layout same = ot_layout_identity(size_of(geometry_elements(&outer)));
        missed +=
            !ot_layout_compose(&result, &same, &second) || !ot_layouts_equal(&result, &second);
        missed += !ot_layout_compose(&result, &first, &same) || !ot_layouts_equal(&result, &first);
        if (!ot_layout_compose(&result, &first, &second))
            continue;
        composed++;
        wrong += layout_elements(&result) != geometry_elements(&inner);
        for (int64_t at = 0; at < geometry_elements(&inner); at++)
            wrong +=
                layout_offset(&result, at) != geometry_offset(&outer, geometry_offset(&inner, at));
    }
    tap_equal(wrong, 0, "a composed layout is the one view of the other");
    tap_equal(missed, 0, "the identity composes with any layout, on either side");
    tap_ok(composed > TRIALS / 2 && composed < TRIALS, "%d of %d pairs compose", composed, TRIALS);
}

static void test_reduction_spaces(void)
{
    bool right = true;
    for (int64_t sizes = 0; sizes < 64; sizes++) {
        int64_t length = sizes % 4 + 1, inner = sizes / 4 % 4 + 1;
        int64_t elements = (sizes / 16 + 1) * length * inner;
        struct layout along = ot_layout_along(size_of(elements), size_of(length), size_of(inner));
        struct layout across = ot_layout_across(size_of(elements), size_of(length), size_of(inner));
        for (int64_t at = 0; at < elements; at++)
            right &= layout_offset(&along, at) == at / inner % length &&
                     layout_offset(&across, at) == at / (inner * length) * inner + at % inner;
    }
    tap_ok(right, "a reduction's layouts give the position in a row, and the row");
}

static bool loops_serve(const struct cuts *cuts, const struct layout *layout)
{
    for (int64_t at = 0; at < size_actual(cuts->at[cuts->count - 1]); at++) {
        int64_t offset = size_actual(layout->offset);
        for (int loop = 0; loop + 1 < cuts->count; loop++)
            offset += at % size_actual(cuts->at[loop + 1]) / size_actual(cuts->at[loop]) *
                      size_actual(ot_layout_stride_at(layout, cuts->at[loop]));
        if (offset != layout_offset(layout, at))
            return false;
    }
    return true;
}

static void test_cuts(void)
{
    int served = 0, wrong = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        int64_t elements = random_count();
        struct geometry a = random_view(elements), b = random_view(elements);
        struct layout first = layout_of(&a), second = layout_of(&b);
        struct cuts cuts = ot_cuts_of_space(size_of(geometry_elements(&a)));
        if (geometry_elements(&a) != geometry_elements(&b) || !ot_cuts_add(&cuts, &first) ||
            !ot_cuts_add(&cuts, &second))
            continue;
        served++;
        wrong += !loops_serve(&cuts, &first) || !loops_serve(&cuts, &second);
    }
    tap_ok(!wrong && served > TRIALS / 10, "one nest of loops walks each layout that it takes");
}

/* If any strides give the view that shape, they are the steps from its first element. */
static bool has_strides_for(const struct geometry *view, struct geometry shape)
{
    shape.offset = view->offset;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.strides[axis] = geometry_offset(view, shape.strides[axis]) - view->offset;
    return same_map(view, &shape);
}

static void test_reshape(void)
{
    int views = 0, wrong = 0, misjudged = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        struct geometry view = random_view(random_count()), reshaped = view;
        struct geometry shape = random_shape(geometry_elements(&view));
        bool is_view = ot_geometry_reshape(&reshaped, shape.rank, shape.shape);
        views += is_view;
        wrong += !same_map(&view, &reshaped) || (is_view && !ot_shapes_equal(&reshaped, &shape));
        misjudged += is_view != has_strides_for(&view, shape);
    }
    tap_equal(wrong, 0, "a reshape keeps each element where it is");
    tap_ok(!misjudged && views > TRIALS / 2 && views < TRIALS, "it is a view whenever it can be");
}

int main(void)
{
    test_layout_of();
    test_compose();
    test_reduction_spaces();
    test_cuts();
    test_reshape();
    return tap_done();
}
