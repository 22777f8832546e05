/* A prefix sum, sorts, and the largest scores of a vocabulary, beside C on one thread. */
#include "harness.h"

#include <stdlib.h>
#include <string.h>

enum { TOP = 40 };

static int64_t count;
static float *in, *out;
static optrace_tensor x, y;

static void set_up(int64_t elements, float low)
{
    count = elements;
    in = random_floats(count, low, 1);
    out = allocate(count, sizeof *out);
    x = upload_vector(OPTRACE_F32, count, in);
}

static void scan_in_library(int step)
{
    (void)step;
    optrace_free(y);
    y = optrace_cumsum(x, 0);
}

static void scan_in_c(int step)
{
    (void)step;
    float total = 0;
    for (int64_t i = 0; i < count; i++)
        out[i] = total += in[i];
}

/* A sum in f32, one element after another, is too far off to check against. */
static void run_prefix_sum(double scale)
{
    set_up(scaled(4000000, scale), 0);
    double total = 0;
    for (int64_t i = 0; i < count; i++)
        out[i] = (float)(total += in[i]);
    scan_in_library(0);
    require_close("the running sums", y, out, 1e-6);
    time_row((struct row){"a prefix sum", count, scan_in_library, in_c("C, one thread", scan_in_c),
                          1.0});
}

static void sort_in_library(int step)
{
    (void)step;
    optrace_free(y);
    y = optrace_sort(x, 0, false);
}

static int compare(const void *a, const void *b)
{
    float first = *(const float *)a, second = *(const float *)b;
    return (first > second) - (first < second);
}

static void sort_in_c(int step)
{
    (void)step;
    memcpy(out, in, (size_t)count * sizeof *in);
    qsort(out, (size_t)count, sizeof *out, compare);
}

static void run_sort(int64_t elements)
{
    set_up(elements, -1);
    sort_in_library(0);
    sort_in_c(0);
    require_close("the sorted values", y, out, 0);
    time_row((struct row){"sorting floats", count, sort_in_library, in_c("qsort", sort_in_c), 0.5});
}

static void run_short_sort(double scale)
{
    run_sort(scaled(50000, scale));
}

static void run_long_sort(double scale)
{
    run_sort(scaled(4000000, scale));
}

static void top_in_library(int step)
{
    (void)step;
    optrace_tensor indices;
    optrace_free(y);
    optrace_topk(x, TOP, 0, &y, &indices);
    optrace_free(indices);
}

/* Few elements beat the least of the best so far, and those are inserted. */
static void top_in_c(int step)
{
    (void)step;
    int kept = 0;
    for (int64_t i = 0; i < count; i++) {
        if (kept == TOP && in[i] <= out[TOP - 1])
            continue;
        int at = kept < TOP ? kept++ : TOP - 1;
        for (; at && out[at - 1] < in[i]; at--)
            out[at] = out[at - 1];
        out[at] = in[i];
    }
}

static void run_top(double scale)
{
    set_up(TOP + scaled(50000 - TOP, scale), -1);
    top_in_library(0);
    top_in_c(0);
    require_close("the largest values", y, out, 0);
    time_row((struct row){"the largest 40 floats", count, top_in_library,
                          in_c("C, one thread", top_in_c), 1.0});
}

WORKLOAD("prefix_sum", run_prefix_sum)
WORKLOAD("short_sort", run_short_sort)
WORKLOAD("long_sort", run_long_sort)
WORKLOAD("topk", run_top)
