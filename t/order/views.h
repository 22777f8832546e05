/* Random views of a small storage, and their bytes as a bitmap worked out element by element. */
#ifndef T_ORDER_VIEWS_H
#define T_ORDER_VIEWS_H

#include "order/region.h"
#include "support/random.h"

#include <string.h>

enum { STORAGE_BYTES = 5760, BITMAP_WORDS = STORAGE_BYTES / 64, VIEW_MAX_RANK = 7 };

struct view {
    int64_t element_bytes, offset;
    int rank;
    int64_t shape[VIEW_MAX_RANK], strides[VIEW_MAX_RANK];
};

struct bitmap {
    uint64_t words[BITMAP_WORDS];
};

static inline bool one_in(uint64_t *seed, int64_t chances)
{
    return random_between(seed, 1, chances) == 1;
}

static inline struct region view_region(const struct view *view)
{
    struct region region;
    ot_region_of_view(&region, view->element_bytes, view->offset, view->rank, view->shape,
                      view->strides);
    return region;
}

static inline void mark_elements(const struct view *view, int axis, int64_t element,
                                 struct bitmap *bitmap)
{
    if (axis < view->rank) {
        for (int64_t i = 0; i < view->shape[axis]; i++)
            mark_elements(view, axis + 1, element + i * view->strides[axis], bitmap);
        return;
    }
    for (int64_t i = 0; i < view->element_bytes; i++) {
        uint64_t byte = (uint64_t)(element * view->element_bytes + i);
        bitmap->words[byte / 64] |= UINT64_C(1) << byte % 64;
    }
}

static inline struct bitmap view_bitmap(const struct view *view)
{
    struct bitmap bitmap = {{0}};
    mark_elements(view, 0, view->offset, &bitmap);
    return bitmap;
}

/* The bytes of a region that the library gave back. */
static inline struct bitmap region_bitmap(const struct region *region)
{
    struct view view = {1, region->offset, region->rank + 1, {region->run}, {1}};
    for (int d = 0; d < region->rank; d++) {
        view.shape[d + 1] = region->axes[d].count;
        view.strides[d + 1] = region->axes[d].stride;
    }
    return view_bitmap(&view);
}

static inline bool bitmaps_meet(const struct bitmap *a, const struct bitmap *b)
{
    for (int i = 0; i < BITMAP_WORDS; i++)
        if (a->words[i] & b->words[i])
            return true;
    return false;
}

/* Some stretch of the storage, reshaped to at most `max_rank` axes. */
static inline struct view random_layout(uint64_t *seed, int max_rank)
{
    struct view view = {.element_bytes = INT64_C(1) << random_between(seed, 0, 2)};
    int64_t room = STORAGE_BYTES / view.element_bytes;
    view.offset = one_in(seed, 2) ? 0 : random_between(seed, 0, 40);
    view.rank = (int)random_between(seed, 1, max_rank);
    int64_t stride = 1;
    for (int d = view.rank - 1; d >= 0; d--) {
        int64_t most = (room - view.offset) / stride;
        int64_t size = random_between(seed, 2, 100 / view.rank / view.rank + 4);
        view.shape[d] = d == 0 || size > most ? most : size;
        view.strides[d] = stride;
        stride *= view.shape[d];
    }
    return view;
}

/* Slices some axes, to at most `longest` elements each, then permutes and perhaps expands. */
static inline struct view random_part(uint64_t *seed, struct view view, int64_t longest)
{
    for (int d = 0; d < view.rank; d++) {
        if (view.shape[d] <= longest && one_in(seed, 3))
            continue;
        int64_t start = random_between(seed, 0, view.shape[d] - 1);
        int64_t step = one_in(seed, 2) ? 1 : random_between(seed, 1, one_in(seed, 4) ? 50 : 4);
        int64_t most = (view.shape[d] - 1 - start) / step + 1;
        view.shape[d] = random_between(seed, 1, most < longest ? most : longest);
        view.offset += start * view.strides[d];
        view.strides[d] *= step;
    }
    if (one_in(seed, 8)) {
        view.shape[view.rank] = 2;
        view.strides[view.rank++] = 0;
    }
    struct view sliced = view;
    int turn = (int)random_between(seed, 0, VIEW_MAX_RANK);
    for (int d = 0; d < view.rank; d++) {
        view.shape[d] = sliced.shape[(d + turn) % view.rank];
        view.strides[d] = sliced.strides[(d + turn) % view.rank];
    }
    return view;
}

/* Any strides at all, so that the view may overlap itself. */
static inline struct view random_strided(uint64_t *seed)
{
    struct view view = {.element_bytes = random_between(seed, 1, 2),
                        .offset = random_between(seed, 0, 200),
                        .rank = (int)random_between(seed, 0, 4)};
    for (int d = 0; d < view.rank; d++) {
        view.shape[d] = random_between(seed, one_in(seed, 20) ? 0 : 1, 6);
        view.strides[d] = random_between(seed, 0, 60);
    }
    return view;
}

#endif
