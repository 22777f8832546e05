#include "transforms/support.h"

#include <string.h>

bool tests_all(void)
{
    const char *all = getenv("OPTRACE_TEST_ALL");
    return all && strcmp(all, "1") == 0;
}

optrace_tensor upload(optrace_dtype dtype, int rank, const int64_t *shape, const double *values)
{
    optrace_tensor t = optrace_empty(dtype, rank, shape);
    int64_t count = optrace_numel(t);
    float singles[MAX_TEST_ELEMENTS];
    for (int64_t i = 0; i < count; i++)
        singles[i] = (float)values[i];
    if (count > 0 && dtype == OPTRACE_F64)
        optrace_write(t, values, (size_t)count * sizeof *values);
    else if (count > 0)
        optrace_write(t, singles, (size_t)count * sizeof *singles);
    return t;
}

struct numbers download(optrace_tensor t)
{
    struct numbers numbers = {.count = optrace_numel(t)};
    float singles[MAX_TEST_ELEMENTS];
    if (numbers.count < 0 || numbers.count > MAX_TEST_ELEMENTS)
        return (struct numbers){.count = -1};
    if (optrace_dtype_of(t) == OPTRACE_F64)
        optrace_read(t, numbers.at, (size_t)numbers.count * sizeof(double));
    else if (optrace_read(t, singles, (size_t)numbers.count * sizeof(float)) == OPTRACE_OK)
        for (int64_t i = 0; i < numbers.count; i++)
            numbers.at[i] = singles[i];
    return numbers;
}

optrace_tensor floats(int count, const double *values)
{
    return upload(OPTRACE_F32, 1, (int64_t[]){count}, values);
}

bool are_close(const struct numbers *got, const struct numbers *wanted, double tolerance)
{
    if (got->count != wanted->count || got->count < 0) {
        tap_note("%d elements, not %d", (int)got->count, (int)wanted->count);
        return false;
    }
    for (int64_t i = 0; i < got->count; i++) {
        double a = got->at[i], b = wanted->at[i];
        if (a == b || (isnan(a) && isnan(b)) ||
            (isfinite(b) && fabs(a - b) <= tolerance * fmax(1, fabs(b))))
            continue;
        tap_note("element %d is %.12g, not %.12g", (int)i, a, b);
        return false;
    }
    return true;
}

bool has_numbers(optrace_tensor t, int count, const double *values)
{
    struct numbers got = download(t), wanted = {.count = count};
    memcpy(wanted.at, values, (size_t)count * sizeof *values);
    return are_close(&got, &wanted, 1e-5);
}

optrace_tensor gradient_of(optrace_tensor result)
{
    optrace_tensor gradient = {0};
    optrace_backward(result, NONE, &gradient);
    return gradient;
}
