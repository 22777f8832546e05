#include "programs/program.h"
#include "reference/lines.h"
#include "reference/shape.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/f64.h"

struct program *new_program(uint64_t seed)
{
    struct program *program = ref_allocate(0, sizeof *program);
    program->seed = seed;
    return program;
}

struct program *new_traced_program(void)
{
    struct program *program = new_program(0);
    program->race_free = true;
    emit(program, (struct statement){.kind = DO_enter_trace});
    return program;
}

void free_program(struct program *program)
{
    for (int i = 0; i < program->count; i++)
        ref_free(&program->results[i]);
    free(program);
}

int emit(struct program *program, struct statement statement)
{
    assert(program->count < MAX_STATEMENTS);
    int number = program->count++;
    statement.stream = program->stream;
    if (statement.kind != DO_scalar)
        statement.dtype = runnable_dtype(statement.dtype);
    program->statements[number] = statement;
    interpret(program, number, 0, program->results);
    return number;
}

int emit_input(struct program *program, optrace_dtype dtype, struct ref_shape shape,
               struct data data)
{
    return emit(program,
                (struct statement){.kind = DO_input, .dtype = dtype, .shape = shape, .data = data});
}

int emit_scalar(struct program *program, optrace_dtype dtype, struct data data)
{
    return emit(program, (struct statement){.kind = DO_scalar, .dtype = dtype, .data = data});
}

int emit_pointwise(struct program *program, enum ref_pointwise op, int a, int b, int c)
{
    struct statement statement = {.kind = DO_pointwise,
                                  .op = (int)op,
                                  .operand_count = ref_pointwise_ops[op].operands,
                                  .operands = {a, b, c}};
    struct ref_tensor operands[3] = {0};
    for (int i = 0; i < statement.operand_count; i++)
        operands[i] = program->results[statement.operands[i]];
    return ref_pointwise_dtype(op, operands, &statement.dtype) ? emit(program, statement) : -1;
}

int emit_reduce(struct program *program, enum ref_reduction op, int a, int axis, int correction)
{
    const struct ref_tensor *t = &program->results[a];
    if (!ref_can_reduce(op, t->dtype, t->shape.sizes[ref_axis(axis, t->shape.rank)]))
        return -1;
    return emit(program, (struct statement){.kind = DO_reduce,
                                            .op = (int)op,
                                            .operand_count = 1,
                                            .operands = {a},
                                            .integers = {axis, correction}});
}

int emit_scatter(struct program *program, bool moves_slices, int merge, int a, int axis, int index,
                 int source)
{
    return emit(program, (struct statement){.kind = moves_slices ? DO_scatter_slices : DO_scatter,
                                            .operand_count = 3,
                                            .operands = {a, index, source},
                                            .integers = {axis, merge}});
}

int emit_cast(struct program *program, int a, optrace_dtype dtype)
{
    return emit(program, (struct statement){
                             .kind = DO_cast, .operand_count = 1, .operands = {a}, .dtype = dtype});
}

int emit_shaped(struct program *program, enum statement_kind kind, int a, struct ref_shape shape)
{
    return emit(program, (struct statement){
                             .kind = kind, .operand_count = 1, .operands = {a}, .shape = shape});
}

int emit_keep(struct program *program, int a)
{
    if (a >= 0)
        EMIT1(program, keep, a, 0);
    return a;
}

static const struct {
    const char *name;
    int integers;
} kinds[] = {
#define KIND(name, integers) {#name, integers},
    STATEMENT_KINDS(KIND)
#undef KIND
};

static const char *statement_name(const struct statement *statement)
{
    if (statement->kind == DO_pointwise)
        return ref_pointwise_ops[statement->op].name;
    if (statement->kind == DO_reduce)
        return ref_reduction_names[statement->op];
    if (statement->kind == DO_shape)
        return ref_shape_op_names[statement->op];
    if (statement->kind == DO_line)
        return ref_line_op_names[statement->op];
    return kinds[statement->kind].name;
}

static void print_integers(const int64_t *integers, int count)
{
    for (int i = 0; i < count; i++)
        printf(" %" PRId64, integers[i]);
}

void print_statement(const struct program *program, int number)
{
    const struct statement *statement = &program->statements[number];
    const struct ref_tensor *result = &program->results[number];
    printf("#   t%d = %s", number, statement_name(statement));
    for (int i = 0; i < statement->operand_count; i++)
        printf(" t%d", statement->operands[i]);
    print_integers(statement->integers, statement->kind == DO_permute
                                            ? result->shape.rank
                                            : kinds[statement->kind].integers);
    if (statement->kind == DO_arange)
        printf(" %g %g %g", statement->reals[0], statement->reals[1], statement->reals[2]);
    if (statement->stream != 0)
        printf(" @%d", statement->stream);
    if (result->storage != NULL) {
        printf(" -> %s%s [", result->is_view ? "view " : "", ref_dtypes[result->dtype].name);
        print_integers(result->shape.sizes, result->shape.rank);
        printf(" ]");
    }
    printf("\n");
}
