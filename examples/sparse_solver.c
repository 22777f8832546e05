/* Solves A x = b for a sparse matrix in a Matrix Market file, by conjugate gradients.
 *
 *     sparse_solver A.mtx [b.mtx] >x.mtx
 *
 * Without b, it takes the sums of A's rows, so that x = 1 is a solution. The method needs a matrix
 * that is symmetric and positive definite. For any other it solves A'A x = A'b, which takes longer.
 * Exit status: 0 solved, 1 not solved, 2 bad usage or a bad file. */
#include "matrix_market.h"

#include <optrace.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS_BETWEEN_LOOKS = 16 };
static const double aim = 1e-13, good_enough = 1e-8; /* for the residual, relative to b */

/* In the CSR layout: the entries of row i lie from offsets[i] up to offsets[i + 1]. */
struct matrix {
    int64_t order;
    optrace_tensor offsets, rows, columns, values;
};

static optrace_tensor zeros(int64_t count)
{
    return optrace_zeros(OPTRACE_F64, 1, &count);
}

static optrace_tensor dot(optrace_tensor a, optrace_tensor b)
{
    return optrace_sum(optrace_mul(a, b), 0);
}

/* This waits for the device. */
static double number_of(optrace_tensor a)
{
    double number = NAN;
    optrace_read(a, &number, sizeof number);
    return number;
}

static double norm(optrace_tensor a)
{
    return sqrt(number_of(dot(a, a)));
}

/* A x. In a trace this is one kernel, and the terms are never stored. */
static optrace_tensor times(const struct matrix *a, optrace_tensor x)
{
    optrace_tensor terms = optrace_mul(a->values, optrace_gather(x, 0, a->columns));
    return optrace_segment_sum(terms, 0, a->offsets);
}

/* A' x: each term is added to the element of its column. */
static optrace_tensor transpose_times(const struct matrix *a, optrace_tensor x)
{
    optrace_tensor terms = optrace_mul(a->values, optrace_gather(x, 0, a->rows));
    return optrace_index_add(zeros(a->order), 0, a->columns, terms);
}

/* Steps after an exact solution would divide 0 by 0. */
static optrace_tensor ratio(optrace_tensor a, optrace_tensor b)
{
    return optrace_where(optrace_eq(b, optrace_scalar(0)), optrace_scalar(0), optrace_div(a, b));
}

struct solver {
    const struct matrix *a;
    bool is_squared;         /* the system's matrix is A'A */
    optrace_tensor diagonal; /* of that matrix; dividing by it speeds the method up */
    optrace_tensor x, residual, direction, size;
};

static void take_step(const struct solver *s)
{
    optrace_scope trace = optrace_enter_trace("step");
    optrace_tensor image = times(s->a, s->direction);
    if (s->is_squared)
        image = transpose_times(s->a, image);
    optrace_tensor length = ratio(s->size, dot(s->direction, image));
    optrace_copy(s->x, optrace_add(s->x, optrace_mul(length, s->direction)));
    optrace_copy(s->residual, optrace_sub(s->residual, optrace_mul(length, image)));
    optrace_tensor scaled = ratio(s->residual, s->diagonal), size = dot(s->residual, scaled);
    optrace_copy(s->direction,
                 optrace_add(scaled, optrace_mul(ratio(size, s->size), s->direction)));
    optrace_copy(s->size, size);
    optrace_exit(trace);
}

static optrace_tensor diagonal_of(const struct matrix *a, bool is_squared)
{
    if (is_squared)
        return optrace_index_add(zeros(a->order), 0, a->columns, optrace_square(a->values));
    return optrace_segment_sum(optrace_mul(a->values, optrace_eq(a->rows, a->columns)), 0,
                               a->offsets);
}

/* Divides each equation by its largest coefficient. Otherwise one large row, such as a boundary
 * value that is imposed by a penalty, would hide the errors of all the others. */
static struct matrix balanced(struct matrix a, optrace_tensor *b)
{
    optrace_tensor largest = optrace_index_amax(zeros(a.order), 0, a.rows, optrace_abs(a.values));
    largest = optrace_where(optrace_eq(largest, optrace_scalar(0)), optrace_scalar(1), largest);
    a.values = optrace_div(a.values, optrace_gather(largest, 0, a.rows));
    *b = optrace_div(*b, largest);
    return a;
}

/* An estimate of the error, in the units of x. This waits for the device. */
static double distance(const struct solver *s)
{
    optrace_scope trace = optrace_enter_trace("distance");
    optrace_tensor scaled = ratio(s->residual, s->diagonal);
    optrace_tensor square = optrace_keep(dot(scaled, scaled));
    optrace_exit(trace);
    return sqrt(number_of(square));
}

/* Gives x, and whether it is good. Only every so often does the host wait, to see the progress. */
static bool solve(const struct matrix *a, optrace_tensor b, bool is_squared, optrace_tensor *x)
{
    optrace_tensor even_b = b;
    const struct matrix even = balanced(*a, &even_b); /* it is no longer symmetric */
    struct solver s = {is_squared ? &even : a, is_squared, .x = zeros(a->order)};
    s.diagonal = diagonal_of(s.a, is_squared);
    s.residual = is_squared ? transpose_times(&even, even_b) : optrace_clone(b);
    s.direction = ratio(s.residual, s.diagonal);
    s.size = dot(s.residual, s.direction);
    double enough = aim * distance(&s);
    int64_t steps = 0;
    for (; steps < 10 * a->order + 1000 && distance(&s) > enough; steps += STEPS_BETWEEN_LOOKS)
        for (int i = 0; i < STEPS_BETWEEN_LOOKS; i++)
            take_step(&s);
    double residual = norm(optrace_sub(even_b, times(&even, s.x)));
    residual = residual == 0 ? 0 : residual / norm(even_b);
    if (!optrace_error())
        fprintf(stderr, "%ld steps on %s: relative residual %.1e\n", (long)steps,
                is_squared ? "A'A x = A'b" : "A x = b", residual);
    *x = s.x;
    return residual <= good_enough;
}

/* It can still be indefinite; then the first attempt may fail. */
static bool looks_positive_definite(const struct matrix *a)
{
    optrace_tensor probe = optrace_sin(optrace_arange(OPTRACE_F64, 1, (double)a->order + 1, 1));
    optrace_tensor image = times(a, probe);
    return norm(optrace_sub(image, transpose_times(a, probe))) <= 1e-12 * norm(image) &&
           number_of(optrace_amin(diagonal_of(a, false), 0)) > 0;
}

static optrace_tensor upload(optrace_dtype dtype, int64_t count, const void *data, size_t size)
{
    optrace_tensor tensor = optrace_empty(dtype, 1, &count);
    if (count)
        optrace_write(tensor, data, (size_t)count * size);
    return tensor;
}

/* Sorts the entries by their rows, and counts those of each row to find the offsets. */
static struct matrix make_matrix(const struct entries *from)
{
    optrace_tensor rows = upload(OPTRACE_I32, from->count, from->rows, sizeof(int32_t));
    optrace_tensor columns = upload(OPTRACE_I32, from->count, from->columns, sizeof(int32_t));
    optrace_tensor values = upload(OPTRACE_F64, from->count, from->values, sizeof(double));
    optrace_tensor order = optrace_argsort(rows, 0, false), one = optrace_scalar_int(1);
    optrace_tensor counts = optrace_zeros(OPTRACE_I64, 1, (int64_t[]){from->row_count + 1});
    counts = optrace_index_add(counts, 0, optrace_add(rows, one), one);
    return (struct matrix){from->row_count, optrace_cumsum(counts, 0),
                           optrace_gather(rows, 0, order), optrace_gather(columns, 0, order),
                           optrace_gather(values, 0, order)};
}

static optrace_tensor make_vector(const struct entries *from)
{
    return optrace_index_add(zeros(from->row_count), 0,
                             upload(OPTRACE_I32, from->count, from->rows, sizeof(int32_t)),
                             upload(OPTRACE_F64, from->count, from->values, sizeof(double)));
}

static bool print_vector(optrace_tensor x, int64_t count)
{
    double *values = malloc((size_t)count * sizeof *values);
    bool ok = values && optrace_read(x, values, (size_t)count * sizeof *values) == OPTRACE_OK;
    if (ok)
        printf("%%%%MatrixMarket matrix array real general\n%ld 1\n", (long)count);
    for (int64_t i = 0; ok && i < count; i++)
        printf("%.17g\n", values[i]);
    free(values);
    return ok && fflush(stdout) == 0 && !ferror(stdout);
}

static int solve_and_print(const struct entries *entries, const struct entries *right_side)
{
    optrace_scope arena = optrace_enter_arena();
    struct matrix a = make_matrix(entries);
    optrace_tensor b =
        right_side ? make_vector(right_side) : optrace_segment_sum(a.values, 0, a.offsets);
    optrace_tensor x;
    bool is_solved =
        (looks_positive_definite(&a) && solve(&a, b, false, &x)) || solve(&a, b, true, &x);
    bool is_printed = is_solved && print_vector(x, a.order);
    optrace_exit(arena);
    if (optrace_error())
        fprintf(stderr, "sparse_solver: %s\n", optrace_error()->message);
    else if (!is_solved)
        fputs("sparse_solver: no solution was found; A may be singular, or nearly so\n", stderr);
    else if (!is_printed)
        perror("sparse_solver: cannot write the solution");
    return !is_printed;
}

static bool require(bool holds, const char *path, const char *message)
{
    if (!holds)
        fprintf(stderr, "%s: %s\n", path, message);
    return holds;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3 || argv[1][0] == '-') {
        fputs("usage: sparse_solver A.mtx [b.mtx] >x.mtx\n", stderr);
        return 2;
    }
    struct entries a, b = {0};
    bool ok = read_matrix_market(argv[1], &a) &&
              require(a.row_count && a.row_count == a.column_count, argv[1],
                      "the matrix must be square, with at least one row") &&
              require(a.count >= a.row_count, argv[1], "a row is empty, so the matrix is singular");
    if (ok && argc == 3)
        ok = read_matrix_market(argv[2], &b) &&
             require(b.row_count == a.row_count && b.column_count == 1, argv[2],
                     "b must be one column, with as many rows as the matrix");
    int status = ok ? solve_and_print(&a, argc == 3 ? &b : NULL) : 2;
    free_entries(&a);
    free_entries(&b);
    return status;
}
