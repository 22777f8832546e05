#include "harness.h"

#include "../report.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <time.h>

#ifdef _OPENMP
#include <omp.h>
#endif

enum { CACHE_LINE = 64, MEBIBYTE = 1 << 20 };

void require_no_error(void)
{
    const optrace_diagnostic *error = optrace_error();
    if (error) {
        fprintf(stderr, "solvers: %s: %s\n", error->kind, error->message);
        exit(EXIT_DEVICE_FAILED);
    }
}

static void finish_library(void)
{
    optrace_stream_synchronize(optrace_current_stream());
    require_no_error();
}

static int64_t library_launches(void)
{
    return optrace_counter("kernel_launches");
}

void print_header(void)
{
    report_table("Solvers", "Work | Elements | ms a step | ns an element | Launches | Peak MiB | "
                            "Against | Ratio | Target");
}

void time_row(struct row row)
{
    struct variant variants[] = {
        {.step = row.library, .finish = finish_library, .launch_count = library_launches},
        row.baseline};
    time_in_turns(variants, COUNT(variants), shared_options.rounds);
    double microseconds = variants[0].microseconds;
    report_row("%s", row.work);
    report_text("%" PRId64, row.elements);
    report_number(microseconds / 1e3);
    report_number(microseconds * 1e3 / (double)row.elements);
    report_text("%.0f", variants[0].launches);
    report_number((double)optrace_counter("peak_bytes") / MEBIBYTE);
    report_text("%s", row.baseline.step ? row.baseline.name : "PyTorch");
    report_ratio(microseconds / variants[1].microseconds, row.target, row.work);
    report_text("%g", row.target);
    report_end_row();
}

void check_and_time_steps(struct row row, const char *what, optrace_tensor ours, const void *theirs)
{
    for (int k = 0; k < 2; k++) {
        row.library(k);
        row.baseline.step(k);
    }
    require_close(what, ours, theirs, 1e-5);
    time_row(row);
}

/* OpenMP's idle threads spin for some milliseconds, which would come out of the library's turn. */
static void let_threads_sleep(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 15000000}, NULL);
}

struct variant in_c(const char *name, step_function *step)
{
    return (struct variant){.step = step, .settle = let_threads_sleep, .name = name};
}

struct variant in_pytorch(const char *variant, const char *set_up)
{
    static bool is_started;
    if (shared_options.python && !is_started)
        peer_start(shared_options.python, shared_options.peer_script);
    is_started = true;
    peer_set_up("%s", set_up);
    return in_peer(variant);
}

int thread_count(void)
{
#ifdef _OPENMP
    return omp_get_max_threads();
#else
    return 1;
#endif
}

int thread_index(void)
{
#ifdef _OPENMP
    return omp_get_thread_num();
#else
    return 0;
#endif
}

int64_t scaled(int64_t count, double scale)
{
    return (int64_t)fmax(round((double)count * scale), 1);
}

void *allocate(int64_t count, size_t size)
{
    size_t bytes = ((size_t)count * size / CACHE_LINE + 1) * CACHE_LINE;
    void *data = aligned_alloc(CACHE_LINE, bytes);
    if (!data) {
        perror("solvers");
        exit(EXIT_DEVICE_FAILED);
    }
    return memset(data, 0, bytes);
}

double random_fraction(void)
{
    static unsigned short state[3] = {1, 2, 3};
    return erand48(state);
}

int64_t random_below(int64_t limit)
{
    return (int64_t)(random_fraction() * (double)limit);
}

float *random_floats(int64_t count, float low, float high)
{
    float *data = allocate(count, sizeof *data);
    for (int64_t i = 0; i < count; i++)
        data[i] = low + (high - low) * (float)random_fraction();
    return data;
}

static size_t bytes_of(optrace_tensor tensor)
{
    require_no_error();
    optrace_dtype dtype = optrace_dtype_of(tensor);
    return (size_t)optrace_numel(tensor) * (dtype == OPTRACE_F64 || dtype == OPTRACE_I64 ? 8 : 4);
}

optrace_tensor upload(optrace_dtype dtype, int rank, const int64_t *shape, const void *data)
{
    optrace_tensor tensor = optrace_empty(dtype, rank, shape);
    optrace_write(tensor, data, bytes_of(tensor));
    finish_library();
    return tensor;
}

optrace_tensor upload_vector(optrace_dtype dtype, int64_t count, const void *data)
{
    return upload(dtype, 1, &count, data);
}

void *download(optrace_tensor tensor)
{
    size_t bytes = bytes_of(tensor);
    void *data = allocate(1, bytes);
    optrace_read(tensor, data, bytes);
    require_no_error();
    return data;
}

static double element(const void *data, bool is_double, int64_t at)
{
    return is_double ? ((const double *)data)[at] : ((const float *)data)[at];
}

void require_close(const char *what, optrace_tensor tensor, const void *wanted, double tolerance)
{
    void *found = download(tensor);
    bool is_double = optrace_dtype_of(tensor) == OPTRACE_F64;
    int64_t count = optrace_numel(tensor);
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = fmax(largest, fabs(element(wanted, is_double, i)));
    for (int64_t i = 0; i < count; i++) {
        double ours = element(found, is_double, i), theirs = element(wanted, is_double, i);
        if (!(fabs(ours - theirs) <= tolerance * largest)) {
            fprintf(stderr, "solvers: element %" PRId64 " of %s is %.9g, but %.9g in C\n", i, what,
                    ours, theirs);
            exit(EXIT_WRONG_RESULT);
        }
    }
    free(found);
}
