#include "programs/check.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "programs/call.h"
#include "support/tap.h"

enum { MAX_REPORTS = 12 };

struct checker {
    struct call_state calls;
    const struct ref_tensor *wanted;
    const char *run_name;
    struct tally *tally;
    int failures;
};

/* Counts a failure, and tells whether to describe it. */
static bool fail_at(struct checker *checker, int number)
{
    if (++checker->failures > MAX_REPORTS)
        return false;
    const struct program *program = checker->calls.program;
    tap_note("%s, t%d is wrong:", checker->run_name, number);
    for (int i = 0; i < program->statements[number].operand_count; i++)
        print_statement(program, program->statements[number].operands[i]);
    print_statement(program, number);
    return true;
}

static void check_layout(struct checker *checker, int number)
{
    const struct ref_tensor *wanted = &checker->wanted[number];
    optrace_tensor t = checker->calls.tensors[number];
    bool same = optrace_dtype_of(t) == wanted->dtype && optrace_rank(t) == wanted->shape.rank;
    for (int axis = 0; same && axis < wanted->shape.rank; axis++) {
        bool has_stride = ref_count(wanted->shape) > 0 && wanted->shape.sizes[axis] > 1;
        same = optrace_size(t, axis) == wanted->shape.sizes[axis] &&
               (!has_stride || optrace_stride(t, axis) == wanted->strides[axis]);
    }
    if (!same && fail_at(checker, number))
        tap_note("its dtype (%s), shape or strides differ", ref_dtypes[optrace_dtype_of(t)].name);
}

static void print_operands(const struct checker *checker, int number, int64_t position)
{
    const struct statement *statement = &checker->calls.program->statements[number];
    if (statement->kind != DO_pointwise && statement->kind != DO_cast)
        return;
    for (int i = 0; i < statement->operand_count; i++) {
        struct ref_tensor operand =
            ref_expand(checker->wanted[statement->operands[i]], checker->wanted[number].shape);
        tap_note("t%d ends with %s there", statement->operands[i],
                 ref_format(*ref_at(&operand, position), operand.dtype).text);
    }
}

/* OpenCL lets a device flush subnormal f32 numbers to 0. Whoever runs the tests says if it does. */
static bool is_acceptable(struct ref_value wanted, struct ref_value got, optrace_dtype dtype)
{
    return ref_accepts(wanted, got, dtype) ||
           ((dtype == OPTRACE_F32 || dtype == OPTRACE_BF16) && got.low == 0 &&
            wanted.low < FLT_MIN && wanted.high > -FLT_MIN && getenv("DEVICE_FLUSHES_SUBNORMALS"));
}

static void check_values(struct checker *checker, int number, optrace_tensor t)
{
    const struct ref_tensor *wanted = &checker->wanted[number];
    optrace_dtype dtype = wanted->dtype;
    int64_t count = ref_count(wanted->shape);
    void *host = ref_allocate(count, ref_dtypes[dtype].bytes);
    if (optrace_read(t, host, (size_t)count * ref_dtypes[dtype].bytes) != OPTRACE_OK)
        count = 0;
    int64_t wrong = 0, first = 0;
    for (int64_t i = 0; i < count; i++) {
        struct ref_value value = *ref_at(wanted, i);
        checker->tally->compared++;
        checker->tally->tight += ref_is_tight(value, dtype);
        if (!is_acceptable(value, ref_load(host, i, dtype), dtype) && wrong++ == 0)
            first = i;
    }
    if (wrong > 0 && fail_at(checker, number)) {
        tap_note("%" PRId64 " elements differ; element %" PRId64 " is %s, not %s", wrong, first,
                 ref_format(ref_load(host, first, dtype), dtype).text,
                 ref_format(*ref_at(wanted, first), dtype).text);
        print_operands(checker, number, first);
    }
    free(host);
}

static void run_statement(struct checker *checker, int number)
{
    struct call_state *calls = &checker->calls;
    const struct statement *statement = &calls->program->statements[number];
    optrace_scope stream = optrace_enter_stream(calls->streams[statement->stream]);
    if (statement->kind == DO_read) {
        check_values(checker, number, calls->tensors[statement->operands[0]]);
    } else {
        call_statement(calls, number);
        if (optrace_error() != NULL)
            fail_at(checker, number);
        else if (checker->wanted[number].storage != NULL)
            check_layout(checker, number);
    }
    optrace_exit(stream);
}

/* Inputs are made first. What comes before the program's enter_trace is always eager. */
static void run_statements(struct checker *checker, bool traced)
{
    const struct program *program = checker->calls.program;
    for (int i = 0; i < program->count; i++)
        if (program->statements[i].kind == DO_input)
            call_statement(&checker->calls, i);
    if (program->race_free)
        optrace_device_synchronize();

    optrace_scope trace = {0};
    int first_traced = program->count;
    for (int i = 0; i < program->count && optrace_error() == NULL; i++) {
        const struct statement *statement = &program->statements[i];
        int operand = statement->operands[0];
        if (statement->kind == DO_enter_trace && traced) {
            trace = optrace_enter_trace("program");
            first_traced = i;
        } else if (statement->kind == DO_keep) {
            if (operand > first_traced && program->statements[operand].kind != DO_input)
                optrace_keep(checker->calls.tensors[operand]);
        } else if (statement->kind != DO_input) {
            run_statement(checker, i);
        }
    }
    optrace_exit(trace);
    if (program->race_free)
        optrace_device_synchronize();
}

static void ignore_race(const optrace_race *race, void *user)
{
    (void)race, (void)user;
}

static void expect_unchanged(struct checker *checker, const char *counter, int64_t before)
{
    if (optrace_counter(counter) != before) {
        tap_note("%s, the counter \"%s\" rose", checker->run_name, counter);
        checker->failures++;
    }
}

static void run_once(struct checker *checker, enum run run, const char *name)
{
    struct call_state *calls = &checker->calls;
    const struct program *program = calls->program;
    checker->run_name = name;
    int64_t races = optrace_counter("races");
    int64_t traces = optrace_counter("traces");
    optrace_set_race_handler(ignore_race, NULL);
    optrace_scope arena = optrace_enter_arena();
    for (int i = 0; i < STREAMS; i++) {
        calls->streams[i] = i == 0 ? optrace_current_stream() : optrace_new_stream();
        calls->events[i] = optrace_new_event();
    }

    run_statements(checker, run != RUN_EAGER);
    for (int i = 0; i < program->count; i++) {
        int operand = program->statements[i].operands[0];
        if (program->statements[i].kind == DO_keep)
            check_values(checker, operand, calls->tensors[operand]);
    }
    optrace_device_synchronize();
    optrace_exit(arena);

    if (optrace_error() != NULL) {
        tap_note("%s: %s", name, optrace_error()->message);
        optrace_clear_error();
        checker->failures++;
    }
    if (program->race_free)
        expect_unchanged(checker, "races", races);
    if (run == RUN_REPLAYED)
        expect_unchanged(checker, "traces", traces);
}

static void run_later_round(struct checker *checker, int round, enum run run, const char *name)
{
    const struct program *program = checker->calls.program;
    struct ref_tensor *wanted = ref_allocate(program->count, sizeof *wanted);
    for (int i = 0; i < program->count; i++)
        interpret(program, i, round, wanted);
    checker->wanted = wanted;
    checker->calls.round = round;
    run_once(checker, run, name);
    for (int i = 0; i < program->count; i++)
        ref_free(&wanted[i]);
    free(wanted);
}

bool check_program(const struct program *program, unsigned runs, struct tally *tally)
{
    struct checker checker = {
        .calls = {.program = program}, .wanted = program->results, .tally = tally};
    if (runs & RUN_EAGER)
        run_once(&checker, RUN_EAGER, "eager");
    if (runs & RUN_TRACED)
        run_once(&checker, RUN_TRACED, "traced");
    if (runs & RUN_REPLAYED)
        run_later_round(&checker, 1, RUN_REPLAYED, "replayed");
    if (runs & RUN_MIRRORED)
        run_later_round(&checker, MIRRORED_ROUND, RUN_MIRRORED, "mirrored");
    return checker.failures == 0;
}

void test_program(struct program *program, const char *subject, const char *detail)
{
    struct tally tally = {0};
    bool agrees = check_program(program, RUN_TRACED | RUN_REPLAYED, &tally);
    bool tight = tally.compared > 0 && tally.tight * 10 >= tally.compared * 9;
    if (!tight)
        tap_note("only %" PRId64 " of %" PRId64 " bounds were tight", tally.tight, tally.compared);
    tap_ok(agrees && tight, "%s %s", subject, detail);
    free_program(program);
}

bool takes_case(optrace_dtype dtype, int number)
{
    if (dtype == OPTRACE_BOOL || ref_dtypes[dtype].bytes > 2 || getenv("OPTRACE_TEST_ALL"))
        return true;
    return number % 2 == (dtype == OPTRACE_BF16 || dtype == OPTRACE_I8);
}

void keep_no_kernels(void)
{
    setenv("OPTRACE_CACHE_DIR", "off", 1);
}

bool have_device(void)
{
    if (optrace_device_name() != NULL)
        return true;
    const optrace_diagnostic *error = optrace_error();
    printf(error->status == OPTRACE_ERROR_NO_DEVICE ? "1..0 # SKIP %s\n" : "Bail out! %s\n",
           error->message);
    return false;
}
