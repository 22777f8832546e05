/* What scatters and segment reductions promise besides their values: errors, in-place updates,
 * fusion, equal bits, and right answers for huge and crowded inputs. */
#include "conformance/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/random.h"

enum { HUGE_COUNT = 1500007, BINS = 1000 };

static void *allocate(int64_t count, size_t size)
{
    void *data = calloc((size_t)count + 1, size);
    if (!data)
        abort();
    return data;
}

static optrace_tensor upload(optrace_dtype dtype, int64_t count, const void *data)
{
    optrace_tensor t = optrace_empty(dtype, 1, &count);
    optrace_write(t, data, (size_t)count * (dtype == OPTRACE_I64 ? 8 : 4));
    return t;
}

#define INDICES(...) \
    upload(OPTRACE_I64, LIST_LENGTH(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

static bool equals(optrace_tensor t, const float *wanted, int64_t count)
{
    float *found = allocate(count, sizeof *found);
    size_t bytes = (size_t)count * sizeof *found;
    bool is_equal = optrace_read(t, found, bytes) == OPTRACE_OK && !memcmp(found, wanted, bytes);
    free(found);
    return is_equal;
}

static void look_at(optrace_tensor t)
{
    void *host = allocate(optrace_numel(t), sizeof(float));
    optrace_read(t, host, (size_t)optrace_numel(t) * sizeof(float));
    free(host);
}

static void test_refusals(void)
{
    optrace_tensor a = optrace_empty(OPTRACE_F32, SHAPE(4, 3)), index = INDICES(0, 1);
    optrace_tensor rows = optrace_empty(OPTRACE_F32, SHAPE(2, 3));
    optrace_index_add(a, 0, optrace_empty(OPTRACE_F32, SHAPE(2)), rows);
    expect_error("bad_dtype", "not an integer", "an index of floats is refused");
    optrace_index_add(a, 0, index, optrace_empty(OPTRACE_I32, SHAPE(2, 3)));
    expect_error("bad_dtype", "the source is i32", "so is a source of another dtype");
    optrace_index_copy(a, 0, index, a);
    expect_error("shape_mismatch", "must have [2, 3]", "and one without a slice for each index");
    optrace_scatter(a, 0, index, rows);
    expect_error("shape_mismatch", "does not fit the shape [4, 3]", "and an index of another rank");
    optrace_scatter(a, 0, optrace_empty(OPTRACE_I32, SHAPE(3, 3)), rows);
    expect_error("shape_mismatch", "does not fit a source", "and an index longer than the source");
    optrace_index_add(optrace_empty(OPTRACE_F32, SHAPE(0, 3)), 0, index, rows);
    expect_error("index_out_of_range", "is empty", "no index fits an empty axis");
    optrace_segment_sum(a, 0, optrace_empty(OPTRACE_I32, SHAPE(0)));
    expect_error("shape_mismatch", "offsets", "there must be at least one offset");
}

static void test_bad_indices(void)
{
    static const int64_t bad[] = {-1, LENGTH, INT64_MIN, INT64_MAX, (INT64_C(1) << 32) + 1};
    int refused = 0;
    for (int i = 0; i < LIST_LENGTH(bad); i++) {
        look_at(optrace_index_add(vector(1), 0, INDICES(3, bad[i], 3), optrace_scalar(1)));
        refused += took_error("index_out_of_range");
    }
    expect(refused == LIST_LENGTH(bad), "each index out of range is an error");

    optrace_tensor whole = vector(1), middle = optrace_narrow(whole, 0, 8, 8);
    optrace_tensor index = INDICES(-1, 8, 2);
    optrace_scope trace = optrace_enter_trace("bad update");
    optrace_copy(middle, optrace_index_copy(middle, 0, index, optrace_scalar(5)));
    optrace_exit(trace);
    look_at(middle);
    expect_error("index_out_of_range", "optrace_index_copy", "an update in place names its call");
    expect(holds(optrace_narrow(whole, 0, 0, 8), 1) && holds(optrace_narrow(whole, 0, 16, 8), 1),
           "and leaves the elements beside its target alone");
}

static void test_bad_offsets(void)
{
    optrace_tensor a = vector(1);
    look_at(optrace_segment_sum(a, 0, INDICES(0, 9, 5, 20)));
    expect_error("index_out_of_range", "offsets[2]",
                 "an offset that decreases is an error, with its place");
    look_at(optrace_segment_sum(a, 0, INDICES(-1, 9, 15, 20)));
    expect_error("index_out_of_range", "offsets[0]", "so is a negative one");
    look_at(optrace_segment_sum(a, 0, INDICES(0, 9, 15, LENGTH + 1)));
    expect_error("index_out_of_range", "an axis of size 64", "and one past the end");
    look_at(optrace_segment_sum(optrace_narrow(a, 0, 0, 0), 0, INDICES(0, 0, 0, 1)));
    expect_error("index_out_of_range", "an axis of size 0", "also of an empty axis");

    enum { SEGMENTS = 30000, ELEMENTS = 3 * SEGMENTS, TRIALS = 12 };
    int64_t *offsets = allocate(SEGMENTS + 1, sizeof *offsets);
    optrace_tensor elements = optrace_ones(OPTRACE_F32, SHAPE(ELEMENTS));
    uint64_t state = 1;
    int refused = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        for (int64_t i = 0; i <= SEGMENTS; i++)
            offsets[i] = trial % 3 == 0   ? 3 * i
                         : trial % 3 == 1 ? random_between(&state, 0, ELEMENTS)
                                          : (int64_t)random_bits(&state);
        offsets[random_between(&state, 2, SEGMENTS)] = 1;
        look_at(optrace_segment_sum(elements, 0, upload(OPTRACE_I64, SEGMENTS + 1, offsets)));
        refused += took_error("index_out_of_range");
    }
    expect(refused == TRIALS, "one bad offset among many is found, and so are wild ones");
    free(offsets);
}

static void test_in_place(void)
{
    enum { ROWS = 1 << 14, WIDTH = 64 };
    optrace_tensor table = optrace_ones(OPTRACE_F32, SHAPE(ROWS, WIDTH));
    optrace_tensor rows = optrace_ones(OPTRACE_F32, SHAPE(3, WIDTH)), index = INDICES(7, 9000, 7);
    optrace_empty_cache();
    struct counts before = counts_now();
    optrace_scope trace = optrace_enter_trace("update");
    optrace_tensor step = optrace_mul(rows, optrace_scalar(2));
    optrace_copy(table, optrace_index_add(table, 0, index, step));
    optrace_exit(trace);
    struct counts used = counts_since(before);
    expect(used.launches == 1 && used.held < (int64_t)ROWS * WIDTH,
           "copying a scatter back to its tensor is one launch, with no copy of that tensor");
    expect(holds(optrace_select(table, 0, 7), 5) && holds(optrace_select(table, 0, 9000), 3) &&
               holds(optrace_select(table, 0, 8), 1),
           "and changes the indexed rows");
}

static void test_race(void)
{
    optrace_tensor a = vector(1), index = INDICES(3, 4, 3);
    optrace_stream side = optrace_new_stream();
    optrace_wait_stream(side, CURRENT);
    optrace_set_race_handler(ignore_race, NULL);
    struct counts before = counts_now();
    optrace_scope trace = optrace_enter_trace("racy update");
    optrace_copy(a, optrace_index_add(a, 0, index, optrace_scalar(1)));
    optrace_scope on_side = optrace_enter_stream(side);
    optrace_tensor total = optrace_keep(optrace_sum(a, 0));
    optrace_exit(on_side);
    optrace_exit(trace);
    expect(counts_since(before).races == 1 && holds_on(side, total, LENGTH + 3),
           "a race with an update in place is found and repaired");
    optrace_set_race_handler(NULL, NULL);
}

struct samples {
    int64_t count;
    int32_t *bins;
    float *weights;
};

/* Sums of these weights are exact in any order. Half of the samples are in one bin. */
static struct samples make_samples(int64_t count, int bins)
{
    struct samples made = {count, allocate(count, sizeof(int32_t)), allocate(count, sizeof(float))};
    uint64_t state = (uint64_t)count;
    for (int64_t i = 0; i < count; i++) {
        made.bins[i] = (int32_t)(random_bits(&state) & 1 ? 5 : random_between(&state, 0, bins - 1));
        made.weights[i] = (float)random_between(&state, -3, 4);
    }
    return made;
}

static bool scatters_as_c_does(int64_t count, int bins, bool adds)
{
    struct samples samples = make_samples(count, bins);
    float *wanted = allocate(bins, sizeof *wanted);
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor zeros = upload(OPTRACE_F32, bins, wanted);
    for (int64_t i = 0; i < count; i++)
        wanted[samples.bins[i]] = samples.weights[i] + (adds ? wanted[samples.bins[i]] : 0);
    optrace_tensor index = upload(OPTRACE_I32, count, samples.bins);
    optrace_tensor weights = upload(OPTRACE_F32, count, samples.weights);
    optrace_tensor found =
        (adds ? optrace_index_add : optrace_index_copy)(zeros, 0, index, weights);
    bool agrees = equals(found, wanted, bins);
    optrace_exit(arena);
    free(wanted);
    free(samples.bins);
    free(samples.weights);
    return agrees;
}

/* A sparse product whose first row has half of the entries, and whose next third of rows is empty.
 */
static bool multiplies_as_c_does(int64_t count, int rows, struct counts *used)
{
    struct samples entries = make_samples(count, BINS), x = make_samples(BINS, BINS);
    int32_t *offsets = allocate(rows + 1, sizeof *offsets);
    float *wanted = allocate(rows, sizeof *wanted);
    for (int row = 0; row < rows; row++) {
        int64_t filled = row < rows / 3 ? 0 : row + 1 - rows / 3;
        offsets[row + 1] = (int32_t)(count / 2 + (count - count / 2) * filled / (rows - rows / 3));
        for (int64_t i = offsets[row]; i < offsets[row + 1]; i++)
            wanted[row] += entries.weights[i] * x.weights[entries.bins[i]];
    }
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor values = upload(OPTRACE_F32, count, entries.weights);
    optrace_tensor columns = upload(OPTRACE_I32, count, entries.bins);
    optrace_tensor marks = upload(OPTRACE_I32, rows + 1, offsets);
    optrace_tensor vector = upload(OPTRACE_F32, BINS, x.weights);
    optrace_stream_synchronize(CURRENT);
    optrace_empty_cache();
    struct counts before = counts_now();
    optrace_scope trace = optrace_enter_trace("product");
    optrace_tensor terms = optrace_mul(values, optrace_gather(vector, 0, columns));
    optrace_tensor product = optrace_keep(optrace_segment_sum(terms, 0, marks));
    optrace_exit(trace);
    *used = counts_since(before);
    bool agrees = equals(product, wanted, rows);
    optrace_exit(arena);
    void *arrays[] = {offsets, wanted, entries.bins, entries.weights, x.bins, x.weights};
    for (int i = 0; i < LIST_LENGTH(arrays); i++)
        free(arrays[i]);
    return agrees;
}

static void test_huge(void)
{
    expect(scatters_as_c_does(HUGE_COUNT, BINS, true), "a huge, crowded histogram is right");
    expect(scatters_as_c_does(HUGE_COUNT / 50, HUGE_COUNT, true), "so is a huge, sparse one");
    expect(scatters_as_c_does(HUGE_COUNT / 50, BINS, false), "of many equal indices the last wins");
    struct counts used;
    expect(multiplies_as_c_does(HUGE_COUNT, 30000, &used),
           "a sparse product with a huge row and many empty ones is right");
    expect(used.held < HUGE_COUNT, "its gather and its multiplication are never stored");
}

/* After the first few sizes, plans are in symbols. */
static void test_many_sizes(void)
{
    bool agrees = true;
    struct counts used;
    for (int64_t count = 40; count < 200000; count = count * 3 / 2)
        agrees = scatters_as_c_does(count, 50 + (int)(count % 37), true) &&
                 multiplies_as_c_does(count, 9 + (int)count / 7, &used) && agrees;
    expect(agrees, "both stay right as the sizes grow");
}

static void test_rounding(void)
{
    enum { COUNT = 200000, RUNS = 4 };
    struct samples samples = make_samples(COUNT, LENGTH);
    for (int i = 0; i < COUNT; i++)
        samples.weights[i] = sinf((float)i);
    optrace_tensor index = upload(OPTRACE_I32, COUNT, samples.bins), zeros = vector(0);
    optrace_tensor weights = upload(OPTRACE_F32, COUNT, samples.weights);
    optrace_tensor marks = INDICES(0, 3, COUNT - 1, COUNT);
    float bins[LENGTH], sums[3];
    optrace_read(optrace_index_add(zeros, 0, index, weights), bins, sizeof bins);
    optrace_read(optrace_segment_sum(weights, 0, marks), sums, sizeof sums);
    bool is_same = true;
    for (int run = 0; run < RUNS; run++)
        is_same &= equals(optrace_index_add(zeros, 0, index, weights), bins, LENGTH) &&
                   equals(optrace_segment_sum(weights, 0, marks), sums, LIST_LENGTH(sums));
    expect(is_same, "sums that round give the same bits in each run");
    free(samples.bins);
    free(samples.weights);

    /* Adding 1 to an f16 of 2048 changes nothing. */
    optrace_tensor zero_index = optrace_zeros(OPTRACE_I32, SHAPE(3000));
    bool are_whole = true;
    for (int64_t size = 2; size < 100000; size *= 40000) {
        optrace_tensor halves = optrace_zeros(OPTRACE_F16, 1, &size);
        halves = optrace_index_add(halves, 0, zero_index, optrace_scalar(1));
        are_whole &= holds(optrace_cast(optrace_select(halves, 0, 0), OPTRACE_F32), 3000);
    }
    expect(are_whole, "a sum of f16 elements is rounded only once");
}

int main(void)
{
    start_on_device();
    optrace_scope arena = optrace_enter_arena();
    test_refusals();
    test_bad_indices();
    test_bad_offsets();
    test_in_place();
    test_race();
    test_huge();
    test_many_sizes();
    test_rounding();
    optrace_exit(arena);
    return tap_done();
}
