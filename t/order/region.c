/* Regions against byte bitmaps, and huge ones against values worked out on paper. */
#include "support/tap.h"
#include "views.h"

#ifndef PAIRS
#define PAIRS 20000
#endif

#define POWER(bits) (INT64_C(1) << (bits))

struct tally {
    int wrong_overlaps, wrong_shares, wrong_covers;
    int overlapping, interleaved, covered, covers_missed;
};

static struct shared_bytes shared_by_bitmaps(const struct bitmap *a, const struct bitmap *b)
{
    struct shared_bytes shared = {0};
    for (int64_t i = 0; i < BITMAP_WORDS; i++) {
        uint64_t both = a->words[i] & b->words[i];
        if (!both)
            continue;
        if (shared.count == 0)
            shared.first = 64 * i + __builtin_ctzll(both);
        shared.last = 64 * i + 63 - __builtin_clzll(both);
        shared.count += __builtin_popcountll(both);
    }
    return shared;
}

/* Every byte becomes `scale` bytes, which changes no answer but the sizes. */
static struct region scaled_region(struct view view, int64_t scale)
{
    view.element_bytes *= scale;
    return view_region(&view);
}

static void compare(const struct view *view_a, const struct view *view_b, int64_t scale,
                    bool exact_count, struct tally *tally)
{
    struct bitmap bytes_a = view_bitmap(view_a);
    struct bitmap bytes_b = view_bitmap(view_b);
    struct region a = scaled_region(*view_a, scale);
    struct region b = scaled_region(*view_b, scale);
    struct shared_bytes wanted = shared_by_bitmaps(&bytes_a, &bytes_b);
    tally->wrong_overlaps += ot_regions_overlap(&a, &b) != (wanted.count > 0);

    bool covered = wanted.count == shared_by_bitmaps(&bytes_b, &bytes_b).count;
    tally->covered += covered;
    tally->wrong_covers += ot_region_covers(&a, &b) && !covered;
    tally->covers_missed += !ot_region_covers(&a, &b) && covered;
    if (wanted.count == 0) {
        tally->interleaved += a.offset < region_last(&b) && b.offset < region_last(&a);
        return;
    }
    tally->overlapping++;
    struct shared_bytes got = ot_regions_shared(&a, &b);
    tally->wrong_shares +=
        got.first != wanted.first * scale || got.last != (wanted.last + 1) * scale - 1 ||
        got.count < wanted.count * scale || (exact_count && got.count != wanted.count * scale);
}

static void report(const struct tally *tally, const char *kind)
{
    tap_note("%s: %d overlap, %d interleave, %d are covered", kind, tally->overlapping,
             tally->interleaved, tally->covered);
    tap_ok(!tally->wrong_overlaps && tally->overlapping > PAIRS / 20 &&
               tally->interleaved > PAIRS / 20,
           "%s: overlap is exact", kind);
    tap_ok(!tally->wrong_shares, "%s: the shared bytes are right", kind);
    tap_ok(!tally->wrong_covers, "%s: no cover is false", kind);
}

static void test_views(uint64_t seed, bool one_layout, int64_t scale, const char *kind)
{
    struct tally tally = {0};
    for (int i = 0; i < PAIRS; i++) {
        int max_rank = one_in(&seed, 2) ? 2 : 6;
        struct view layout = random_layout(&seed, max_rank);
        struct view a = random_part(&seed, layout, STORAGE_BYTES);
        if (!one_layout)
            layout = random_layout(&seed, max_rank);
        struct view b = random_part(&seed, layout, STORAGE_BYTES);
        compare(&a, &b, scale, true, &tally);
    }
    report(&tally, kind);
    tap_ok(tally.covers_missed * 100 < tally.covered, "%s: nearly all covers are found", kind);
}

static void test_any_strides(uint64_t seed)
{
    struct tally tally = {0};
    for (int i = 0; i < PAIRS; i++) {
        struct view a = random_strided(&seed);
        struct view b = random_strided(&seed);
        compare(&a, &b, 1, false, &tally);
    }
    report(&tally, "views that may overlap themselves");
}

static struct region matrix(int64_t element_bytes, int64_t offset, int64_t rows, int64_t row_stride,
                            int64_t columns, int64_t step)
{
    return view_region(
        &(struct view){element_bytes, offset, 2, {rows, columns}, {row_stride, step}});
}

static bool apart(struct region a, struct region b)
{
    return !ot_regions_overlap(&a, &b) && !ot_regions_overlap(&b, &a);
}

static bool share(struct region a, struct region b, int64_t first, int64_t last, int64_t count)
{
    struct shared_bytes got = ot_regions_shared(&a, &b);
    return ot_regions_overlap(&a, &b) && got.first == first && got.last == last &&
           got.count == count;
}

static void test_canonical_form(void)
{
    struct region whole = view_region(&(struct view){4, 2, 3, {5, 3, 7}, {1, 35, 5}});
    tap_ok(whole.rank == 0 && whole.offset == 8 && whole.run == 420, "a permutation is one run");
    struct region odd = matrix(4, 1, 6, 10, 5, 2);
    tap_ok(odd.rank == 1 && odd.axes[0].count == 30 && odd.axes[0].stride == 8 && odd.run == 4,
           "the odd columns of even rows are one axis");
}

/* Each of these would take years, element by element. */
static void test_huge(void)
{
    const int64_t side = POWER(29);
    struct region left = matrix(4, 0, side, side, side / 2, 1);
    tap_ok(apart(left, matrix(4, side / 2, side, side, side / 2, 1)), "halves of 2^60 bytes");
    tap_ok(share(left, matrix(4, side / 2 - 1, side, side, 9, 1), 2 * side - 4,
                 POWER(60) - 2 * side - 1, 4 * side),
           "a band shares one column with the left half");
    tap_ok(
        share(left, matrix(4, 0, side, 1, side / 2, side), 0, POWER(59) - 2 * side - 1, POWER(58)),
        "the left half and that of the transpose share a quarter");
    tap_ok(apart(matrix(4, 0, side - 9, side + 2, side / 4, 2),
                 matrix(4, 1, side, side - 6, side / 3, 2)),
           "even and odd elements through two reshapes");

    /* Column 0 of rows of p bytes and of p + 1 bytes meet at the multiples of p * (p + 1). */
    const int64_t p = POWER(29) + 11;
    tap_ok(share(matrix(1, p, 2 * p + 2, p, 1, 1), matrix(1, p + 1, 2 * p, p + 1, 1, 1),
                 p * (p + 1), 2 * p * (p + 1), 2),
           "columns of two reshapes meet twice");
    tap_ok(apart(matrix(1, p, p, p, 1, 1), matrix(1, p + 1, 2 * p, p + 1, 1, 1)),
           "and never, if one stops a row short");

    struct region even = matrix(1, 0, 1, 0, POWER(59), 2);
    struct region fourths = matrix(1, 2, side, 2 * side, side / 8, 4);
    tap_ok(ot_region_covers(&even, &fourths) && !ot_region_covers(&fourths, &even),
           "the even bytes cover a tile of every fourth");
}

int main(void)
{
    test_canonical_form();
    test_views(1, true, 1, "one shape");
    test_views(2, false, 1, "two reshapes");
    test_views(3, false, POWER(60) / STORAGE_BYTES, "two reshapes of 2^60 bytes");
    test_any_strides(4);
    test_huge();
    return tap_done();
}
