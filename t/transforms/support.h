/* What the tests of transforms share. */
#ifndef T_TRANSFORMS_SUPPORT_H
#define T_TRANSFORMS_SUPPORT_H

#include "functions/support.h"

#include <math.h>

#define TENSORS(...) ((optrace_tensor[]){__VA_ARGS__})
#define INTS(...) LIST_LENGTH(((int[]){__VA_ARGS__})), ((int[]){__VA_ARGS__})
#define NUMBERS(...) LIST_LENGTH(((double[]){__VA_ARGS__})), ((double[]){__VA_ARGS__})
#define NONE ((optrace_tensor){0})
#define BODY(name)                                                \
    static void name(const optrace_value *in, optrace_value *out, \
                     __attribute__((unused)) const void *config)

enum { MAX_TEST_ELEMENTS = 1024 };

/* A tensor's elements, on the host. */
struct numbers {
    int64_t count;
    double at[MAX_TEST_ELEMENTS];
};

bool tests_all(void);
/* These take f32 and f64, and convert on the host. */
optrace_tensor upload(optrace_dtype dtype, int rank, const int64_t *shape, const double *values);
struct numbers download(optrace_tensor t);
/* An f32 vector. */
optrace_tensor floats(int count, const double *values);

/* Within the tolerance, relative to the larger of 1 and the wanted value. Infinities and NaNs must
 * match. It prints the first difference. */
bool are_close(const struct numbers *got, const struct numbers *wanted, double tolerance);
bool has_numbers(optrace_tensor t, int count, const double *values);

/* The gradient of a result's sum with respect to the one tensor that the scope watches. */
optrace_tensor gradient_of(optrace_tensor result);

#endif
