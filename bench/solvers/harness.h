/* What the workloads of `make bench-solvers` share. A workload does one job in plain ops and in C,
 * checks that they agree, and has them timed. It runs in a process of its own, so it frees nothing.
 * Any failure ends that process. */
#ifndef BENCH_SOLVERS_HARNESS_H
#define BENCH_SOLVERS_HARNESS_H

#include "../options.h"
#include "../peer.h"

#include <optrace.h>

struct workload {
    const char *name;
    /* `scale` multiplies the number of elements. */
    void (*run)(double scale);
    struct workload *next;
};

void add_workload(struct workload *workload);

#define WORKLOAD(name, function)                                  \
    static __attribute__((constructor)) void add_##function(void) \
    {                                                             \
        static struct workload workload = {name, function, NULL}; \
        add_workload(&workload);                                  \
    }

struct row {
    const char *work;
    int64_t elements;
    step_function *library;
    struct variant baseline;
    double target; /* for the library's time over the baseline's */
};

/* Times both sides in turns, and prints the row. */
void time_row(struct row row);
/* For steps that go back and forth between two arrays. After two on each side, `ours` must be close
 * to `theirs`; then the row is timed. */
void check_and_time_steps(struct row row, const char *what, optrace_tensor ours,
                          const void *theirs);
void print_header(void);

/* Baselines. `name` is for the table, as "OpenMP C". */
struct variant in_c(const char *name, step_function *step);
/* `set_up` names one of the workloads in torch_peer.py, and its arguments. */
struct variant in_pytorch(const char *variant, const char *set_up);

int thread_count(void);
int thread_index(void);

/* At least 1. */
int64_t scaled(int64_t count, double scale);
/* Gives zeros, aligned to a cache line. */
void *allocate(int64_t count, size_t size);
/* These give the same numbers in each run. */
double random_fraction(void);
int64_t random_below(int64_t limit);
float *random_floats(int64_t count, float low, float high);

/* These are for f32, f64, i32 and i64. */
optrace_tensor upload(optrace_dtype dtype, int rank, const int64_t *shape, const void *data);
optrace_tensor upload_vector(optrace_dtype dtype, int64_t count, const void *data);
/* The caller frees the elements. */
void *download(optrace_tensor tensor);
/* For f32 and f64; `wanted` has the tensor's dtype. The tolerance is a share of its largest value.
 */
void require_close(const char *what, optrace_tensor tensor, const void *wanted, double tolerance);
void require_no_error(void);

#endif
