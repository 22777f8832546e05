/* A list of calls that both the library and the reference interpreter can run.
 *
 * A tensor is named by the number of the statement that made it. A program runs in rounds, each
 * with its own data and scalar values. */
#ifndef T_PROGRAMS_PROGRAM_H
#define T_PROGRAMS_PROGRAM_H

#include "reference/ops.h"
#include "reference/scatter.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* Each with the number of integers that it takes. */
/* clang-format off */
#define STATEMENT_KINDS(X) \
    X(input, 0) X(scalar, 0) X(empty, 0) X(zeros, 0) X(ones, 0) X(full, 0) X(arange, 0) \
    X(shape, OPTRACE_MAX_RANK) \
    X(pointwise, 0) X(reduce, 2) X(layer_norm, 0) X(cast, 0) X(clone, 0) X(matmul, 0) \
    X(convolve, 7) \
    X(line, 2) \
    X(scatter, 2) X(scatter_slices, 2) X(segments, 2) \
    X(gather, 1) X(index_select, 1) X(one_hot, 1) X(cat, 1) X(stack, 1) X(narrow, 3) X(slice, 4) \
    X(select, 2) X(transpose, 2) X(permute, OPTRACE_MAX_RANK) X(reshape, 0) X(flatten, 0) \
    X(expand, 0) X(squeeze, 1) X(unsqueeze, 1) X(fill, 0) X(copy, 0) X(write, 0) X(read, 0) \
    X(keep, 0) X(free, 0) X(wait_stream, 1) X(record_event, 1) X(wait_event, 1) \
    X(enter_trace, 0)
/* clang-format on */

enum statement_kind {
#define KIND(name, integers) DO_##name,
    STATEMENT_KINDS(KIND)
#undef KIND
};

enum data_kind {
    DATA_SMALL,   /* a few quarters or units either side of 0: sums are exact, and ties common */
    DATA_ROUGH,   /* every bit is used */
    DATA_MIXED,   /* small in even rounds and rough in odd ones */
    DATA_SPIKED,  /* small, with one special value in about every `parameter` */
    DATA_SPECIAL, /* each special value `parameter` times in turn; rough in odd rounds */
    DATA_SIGNS,   /* 1 and -1, and a 2 in about every `parameter` */
    DATA_INDEX,   /* from 0 to below `parameter` */
    DATA_OFFSETS, /* rising from 0 to `parameter`, evenly or with empty and long steps */
    DATA_GIVEN    /* `parameter` itself */
};

/* Both are odd, so that a kernel's scalar tail runs as well as its vectors. */
enum { SPECIAL_VALUES = 31, SPECIAL_PAIRS = SPECIAL_VALUES * SPECIAL_VALUES };

enum { STREAMS = 3, MAX_STATEMENTS = 2048 };

/* In this round each narrow and select takes its range from the other end of the axis. */
enum { MIRRORED_ROUND = 2 };

struct data {
    enum data_kind kind;
    double parameter;
};

struct statement {
    enum statement_kind kind;
    int op; /* an enum ref_pointwise or an enum ref_reduction */
    int operand_count;
    int operands[REF_MAX_PARTS];
    int64_t integers[OPTRACE_MAX_RANK];
    double reals[3];
    optrace_dtype dtype;
    struct ref_shape shape;
    struct data data;
    int stream;
};

struct program {
    uint64_t seed;
    int stream; /* that of the next statement */
    bool race_free;
    int count;
    struct statement statements[MAX_STATEMENTS];
    struct ref_tensor results[MAX_STATEMENTS]; /* of round 0 */
};

struct program *new_program(uint64_t seed);
/* For a program whose calls are all traced. */
struct program *new_traced_program(void);
void free_program(struct program *program);

/* These append a statement, run it in the reference interpreter, and give its number. */
int emit(struct program *program, struct statement statement);
int emit_input(struct program *program, optrace_dtype dtype, struct ref_shape shape,
               struct data data);
int emit_scalar(struct program *program, optrace_dtype dtype, struct data data);
/* Operands that the op does not take are ignored. Gives -1 if it refuses the dtypes. */
int emit_pointwise(struct program *program, enum ref_pointwise op, int a, int b, int c);
int emit_reduce(struct program *program, enum ref_reduction op, int a, int axis, int correction);
/* `merge` is an enum ref_merge, which is also the second integer of a segments statement. */
int emit_scatter(struct program *program, bool moves_slices, int merge, int a, int axis, int index,
                 int source);
int emit_cast(struct program *program, int a, optrace_dtype dtype);
int emit_shaped(struct program *program, enum statement_kind kind, int a, struct ref_shape shape);
/* Makes the tensor an output, unless it is -1. Inputs are compared at the end only if kept. */
int emit_keep(struct program *program, int a);

/* EMIT1 and EMIT2 take one and two tensors, then the op's integers, or 0 if it has none. */
#define EMIT1(program, name, a, ...) \
    emit(program,                    \
         (struct statement){         \
             .kind = DO_##name, .operand_count = 1, .operands = {a}, .integers = {__VA_ARGS__}})
#define EMIT2(program, name, a, b, ...)                  \
    emit(program, (struct statement){.kind = DO_##name,  \
                                     .operand_count = 2, \
                                     .operands = {a, b}, \
                                     .integers = {__VA_ARGS__}})

/* Prints a statement as a TAP note. */
void print_statement(const struct program *program, int number);

/* An element of what a statement brings from the host. */
struct ref_value make_datum(const struct program *program, int number, int round,
                            optrace_dtype dtype, int64_t position);
/* The value of a fill or a full. */
double fill_value(const struct program *program, int number, int round, optrace_dtype dtype);
/* Where a narrow or a select begins. */
int64_t view_start(const struct statement *statement, int round, struct ref_shape shape);

/* Runs one statement in the reference interpreter. A read's result is a copy of what it saw. */
void interpret(const struct program *program, int number, int round, struct ref_tensor *results);

#endif
