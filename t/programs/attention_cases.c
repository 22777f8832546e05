#include "programs/attention_cases.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "programs/check.h"
#include "support/f64.h"
#include "support/random.h"
#include "support/tap.h"

struct attention_case random_attention_case(uint64_t seed)
{
    static const optrace_dtype dtypes[] = {OPTRACE_F32, OPTRACE_F32, OPTRACE_F64, OPTRACE_F16,
                                           OPTRACE_BF16};
    static const int widths[] = {1, 6, 20, 24, 64, 80}, most_queries[] = {1, 3, 20, 300};
    struct attention_case test = {.name = "", .is_differentiated = true};
    test.batches = (int)random_between(&seed, 1, 2);
    test.key_heads = (int)random_between(&seed, 1, 3);
    test.heads = test.key_heads * (int)random_between(&seed, 1, 3);
    test.queries = (int)random_between(&seed, 1, most_queries[random_between(&seed, 0, 3)]);
    test.keys = (int)random_between(&seed, 1, 300);
    test.width = widths[random_between(&seed, 0, COUNT(widths) - 1)];
    test.value_width = widths[random_between(&seed, 0, COUNT(widths) - 1)];
    test.dtype = dtypes[random_between(&seed, 0, COUNT(dtypes) - 1)];
    test.key_dtype = dtypes[random_between(&seed, 0, COUNT(dtypes) - 1)];
    test.mask = (enum mask_kind)random_between(&seed, MASK_NONE, MASK_OF_KEYS);
    test.causal = random_bits(&seed) & 1;
    test.is_cache = random_bits(&seed) & 1;
    return test;
}

static double scale_of(const struct attention_case *test)
{
    return 3 / sqrt(test->width + 1);
}

static struct ref_shape shape_of(const struct attention_case *test, enum attention_part part)
{
    if (part == MASK)
        return test->mask == MASK_OF_KEYS ? SHAPE(test->batches, 1, 1, test->keys)
                                          : SHAPE(1, test->heads, test->queries, test->keys);
    bool is_of_keys = part == K || part == V;
    return SHAPE(test->batches, is_of_keys ? test->key_heads : test->heads,
                 is_of_keys ? test->keys : test->queries,
                 part <= K ? test->width : test->value_width);
}

static optrace_dtype dtype_of(const struct attention_case *test, enum attention_part part)
{
    if (part == MASK && test->mask != MASK_ADDED)
        return OPTRACE_BOOL;
    return runnable_dtype(part == K || part == V ? test->key_dtype : test->dtype);
}

/* Bytes of 255 make NaNs. */
static void make_part(const struct attention_case *test, struct attention_data *data,
                      enum attention_part part, uint64_t *seed)
{
    struct ref_shape shape = shape_of(test, part);
    optrace_dtype dtype = dtype_of(test, part);
    int64_t count = ref_count(shape), spare = test->is_cache ? 9 : 0;
    const int64_t *sizes = shape.sizes;
    struct ref_shape stored = spare ? SHAPE(sizes[0], sizes[2] + spare, sizes[1], sizes[3]) : shape;
    size_t bytes = (size_t)ref_count(stored) * ref_dtypes[dtype].bytes;
    void *host = memset(ref_allocate(ref_count(stored), sizeof(double)), 255, bytes);
    data->values[part] = ref_allocate(count, sizeof(double));
    data->wanted[part] = ref_allocate(count, sizeof(double));
    for (int64_t i = 0; i < count; i++) {
        bool is_hidden = part == MASK && (i < test->keys || random_between(seed, 0, 2) == 0);
        double value = dtype == OPTRACE_BOOL ? 0 : (double)random_between(seed, -128, 128) / 64;
        data->values[part][i] = is_hidden ? -INFINITY : value;
        int64_t row = i / sizes[3], head = row / sizes[2], batch = head / sizes[1];
        if (spare)
            row = (((batch * stored.sizes[1]) + (row % sizes[2])) * sizes[1]) + (head % sizes[1]);
        ref_store(host, (row * sizes[3]) + (i % sizes[3]), dtype,
                  dtype == OPTRACE_BOOL ? ref_whole(!is_hidden, dtype)
                                        : ref_real(data->values[part][i]));
    }
    optrace_tensor tensor = optrace_empty(dtype, 4, stored.sizes);
    optrace_write(tensor, host, bytes);
    data->tensors[part] =
        spare ? optrace_narrow(optrace_transpose(tensor, 1, 2), 2, 0, sizes[2]) : tensor;
    free(host);
}

static double dot(const double *a, const double *b, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static void add_multiple(double *to, double factor, const double *from, int count)
{
    for (int i = 0; i < count; i++)
        to[i] += factor * from[i];
}

/* `row` counts the queries of all heads and batches. */
static void attend_one_query(const struct attention_case *test, const struct attention_data *data,
                             int64_t row, double *weights)
{
    int64_t head = row / test->queries, query = row % test->queries, keys = test->keys;
    int64_t first_key = head / (test->heads / test->key_heads) * keys, width = test->width,
            values = test->value_width;
    int64_t mask_row = test->mask == MASK_OF_KEYS ? head / test->heads
                                                  : row % ((int64_t)test->heads * test->queries);
    const double *q = data->values[Q] + (row * width), *k = data->values[K] + (first_key * width);
    const double *v = data->values[V] + (first_key * values),
                 *gradient = data->values[RESULT] + (row * values);
    double *result = data->wanted[RESULT] + (row * values), total = 0;
    for (int64_t key = 0; key < keys; key++) {
        double bias = test->mask ? data->values[MASK][(mask_row * keys) + key] : 0;
        bool is_later = test->causal && keys - key < test->queries - query;
        weights[key] =
            is_later ? 0 : exp((scale_of(test) * dot(q, k + (key * width), test->width)) + bias);
        total += weights[key];
    }
    for (int64_t key = 0; key < keys && total > 0; key++)
        add_multiple(result, weights[key] /= total, v + (key * values), test->value_width);
    double mean = dot(gradient, result, test->value_width);
    for (int64_t key = 0; key < keys; key++) {
        double of_score =
            weights[key] * (dot(gradient, v + (key * values), test->value_width) - mean);
        add_multiple(data->wanted[Q] + (row * width), of_score * scale_of(test), k + (key * width),
                     test->width);
        add_multiple(data->wanted[K] + ((first_key + key) * width), of_score * scale_of(test), q,
                     test->width);
        add_multiple(data->wanted[V] + ((first_key + key) * values), weights[key], gradient,
                     test->value_width);
        if (test->mask)
            data->wanted[MASK][(mask_row * keys) + key] += of_score;
    }
}

struct attention_data make_attention_data(const struct attention_case *test, uint64_t seed)
{
    struct attention_data data = {0};
    for (int part = 0; part < ATTENTION_PARTS; part++)
        if (part != MASK || test->mask)
            make_part(test, &data, (enum attention_part)part, &seed);
    double *weights = ref_allocate(test->keys, sizeof *weights);
    for (int64_t row = 0; row < (int64_t)test->batches * test->heads * test->queries; row++)
        attend_one_query(test, &data, row, weights);
    free(weights);
    return data;
}

void free_attention_data(struct attention_data *data)
{
    for (int part = 0; part < ATTENTION_PARTS; part++) {
        free(data->values[part]);
        free(data->wanted[part]);
    }
}

optrace_tensor attend(const struct attention_case *test, const optrace_tensor *inputs)
{
    return optrace_attention(inputs[Q], inputs[K], inputs[V], inputs[MASK], test->causal,
                             scale_of(test));
}

static double tolerance_of(optrace_dtype dtype)
{
    return dtype == OPTRACE_BF16  ? 0x1p-7
           : dtype == OPTRACE_F16 ? 0x1p-10
                                  : 200 * ref_dtypes[dtype].epsilon;
}

/* Errors are measured against the largest element. A gradient also has those of the result. */
bool matches_reference(const struct attention_case *test, const struct attention_data *data,
                       optrace_tensor got, enum attention_part part)
{
    optrace_dtype dtype = dtype_of(test, part);
    int64_t count = ref_count(shape_of(test, part));
    void *host = ref_allocate(count, sizeof(double));
    bool right = optrace_read(got, host, (size_t)count * ref_dtypes[dtype].bytes) == OPTRACE_OK;
    if (!right)
        tap_note("%s", optrace_error()->message);
    right = right && optrace_dtype_of(got) == dtype;
    double largest = 1;
    for (int64_t i = 0; i < count; i++)
        largest = fmax(largest, fabs(data->wanted[part][i]));
    double tolerance =
        tolerance_of(dtype) + (part == RESULT ? 0 : 2 * tolerance_of(dtype_of(test, RESULT)));
    for (int64_t i = 0; right && i < count; i++) {
        double value = ref_load(host, i, dtype).low;
        right = fabs(value - data->wanted[part][i]) <= tolerance * largest;
        if (!right)
            tap_note("element %d of part %d is %.17g, not %.17g", (int)i, (int)part, value,
                     data->wanted[part][i]);
    }
    free(host);
    return right;
}
