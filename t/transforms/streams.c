/* Seeded programs on several streams, with views and writes, through every transform. A race is an
 * error, so the backward pass must order its own work. */
#include "transforms/trial.h"

#include "support/f64.h"
#include "support/random.h"

#include <stdio.h>

enum { STREAMS = 3, SIDE = 4, STEPS = 9, VALUES_MADE = STEPS + 2 };

static optrace_stream streams[STREAMS];

struct program {
    uint64_t seed;
    optrace_tensor values[VALUES_MADE];
    optrace_event ready[VALUES_MADE];
    int count;
};

static int64_t below(struct program *program, int64_t limit)
{
    return random_between(&program->seed, 0, limit - 1);
}

/* Half are the latest value, so that most of the program reaches its result. */
static optrace_tensor operand(struct program *program)
{
    int64_t index = below(program, 2) ? program->count - 1 : below(program, program->count);
    optrace_wait_event(program->ready[index], CURRENT);
    optrace_tensor value = program->values[index];
    return below(program, 3) ? value : optrace_transpose(value, 0, 1);
}

static optrace_tensor part_of(struct program *program, optrace_tensor whole, int axis,
                              int64_t length)
{
    int64_t step = length == 2 ? 1 + below(program, 2) : 1;
    int64_t start = below(program, SIDE - (length - 1) * step);
    return optrace_slice(whole, axis, start, start + (length - 1) * step + 1, step);
}

static optrace_tensor with_parts_written(struct program *program, optrace_tensor a,
                                         optrace_tensor b)
{
    optrace_tensor result = optrace_clone(a);
    for (int i = 0; i < 2; i++) {
        int axis = (int)below(program, 2);
        int64_t length = 1 + below(program, 3);
        optrace_tensor source = part_of(program, i ? result : b, axis, length);
        optrace_copy(part_of(program, result, axis, length),
                     optrace_mul(source, optrace_scalar(0.7)));
    }
    return result;
}

static optrace_tensor next_value(struct program *program)
{
    optrace_tensor a = operand(program), b = operand(program);
    int axis = (int)below(program, 2);
    switch (below(program, 7)) {
    case 0:
        return optrace_tanh(optrace_matmul(a, b));
    case 1:
        return optrace_mul(a, part_of(program, b, axis, 1));
    case 2:
        return optrace_add(optrace_softmax(a, axis), b);
    case 3:
        return optrace_sub(optrace_sin(a), optrace_mean(b, axis));
    case 4:
        a = part_of(program, a, axis, 2);
        return optrace_cat(2, TENSORS(a, part_of(program, b, axis, 2)), axis);
    default:
        return with_parts_written(program, a, b);
    }
}

static void add_value(struct program *program, optrace_tensor value)
{
    program->values[program->count] = value;
    program->ready[program->count] = optrace_new_event();
    optrace_record_event(program->ready[program->count++], CURRENT);
}

static optrace_tensor run_program(const optrace_tensor *x, const void *seed)
{
    struct program program = {.seed = *(const uint64_t *)seed};
    add_value(&program, x[0]);
    add_value(&program, x[1]);
    for (int step = 0; step < STEPS; step++) {
        optrace_scope scope = optrace_enter_stream(streams[below(&program, STREAMS)]);
        add_value(&program, next_value(&program));
        optrace_exit(scope);
    }
    for (int i = 0; i < STREAMS; i++)
        optrace_wait_stream(CURRENT, streams[i]);
    return optrace_add(program.values[VALUES_MADE - 1],
                       program.values[below(&program, VALUES_MADE)]);
}

static optrace_stream backward_stream;

BODY(same)
{
    out[0].tensor = optrace_clone(in[0].tensor);
}

BODY(note_stream)
{
    backward_stream = CURRENT;
    out[0] = in[2];
}

static void test_own_stream(void)
{
    optrace_function f = optrace_compile("same", same, 1, 1);
    optrace_function backward = optrace_compile("note_stream", note_stream, 3, 1);
    optrace_function noted = optrace_custom_vjp(f, backward);
    optrace_tensor x = floats(NUMBERS(1, 2, 3));
    optrace_value y;
    optrace_scope scope = optrace_enter_grad(1, &x), parallel = optrace_enter_parallel();
    optrace_scope side = optrace_enter_stream(streams[1]);
    optrace_call(noted, &TENSOR(optrace_square(x)), &y, NULL, 0);
    optrace_exit(side);
    optrace_exit(parallel);
    expect(has_numbers(gradient_of(optrace_mul(y.tensor, x)), NUMBERS(3, 12, 27)) &&
               optrace_stream_equal(backward_stream, streams[1]),
           "an op's backward work runs on its stream, and the current stream waits for it");
    optrace_exit(scope);
    optrace_free_function(f), optrace_free_function(backward), optrace_free_function(noted);
}

int main(void)
{
    start_on_device();
    optrace_scope arena = optrace_enter_arena();
    optrace_scope strict = optrace_enter_race_policy(OPTRACE_RACES_ERROR);
    for (int i = 0; i < STREAMS; i++)
        streams[i] = optrace_new_stream();
    test_own_stream();
    uint64_t count = runnable_dtype(OPTRACE_F64) != OPTRACE_F64 ? 0 : tests_all() ? 12 : 1;
    for (uint64_t seed = 1; seed <= count; seed++) {
        char name[32];
        snprintf(name, sizeof name, "program %d", (int)seed);
        struct subject subject = {name, run_program, "4x4, 4x4", -1, 1, &seed};
        unsigned checks = tests_all() ? ALL_CHECKS : REVERSE;
        try_subjects(1, &subject, &checks, seed);
    }
    optrace_exit(strict);
    optrace_exit(arena);
    return tap_done();
}
