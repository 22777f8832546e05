/* Each rewrite of the loop IR, on a small example: what is added, and the text that comes of it. */
#include "loops/loops.h"

#include <string.h>

#include "support/tap.h"

enum { LANES = 8 };

static struct loops state, *const loops = &state;
static loop_ref input, output, size;

static loop_ref index_of(int64_t value)
{
    return ot_loops_index(loops, value);
}

static loop_ref parameter(enum parameter_kind kind, optrace_dtype type)
{
    loops->failed |= !ARRAY_PUSH(loops->parameters, (struct parameter){.kind = kind});
    return EMIT(loops, PARAMETER, .code = loops->parameters.count - 1, .type = type,
                .is_index = kind == PARAMETER_SIZE,
                .space = kind == PARAMETER_BUFFER ? SPACE_GLOBAL : SPACE_NONE);
}

static void begin(void)
{
    ot_loops_release(loops);
    ot_loops_init(loops);
    output = parameter(PARAMETER_BUFFER, OPTRACE_F32);
    input = parameter(PARAMETER_BUFFER, OPTRACE_F32);
    size = parameter(PARAMETER_SIZE, OPTRACE_I64);
}

static loop_ref at(loop_ref pointer, loop_ref offset)
{
    return EMIT(loops, ADDRESS, OPERANDS(pointer, offset));
}

static loop_ref load(loop_ref offset)
{
    return EMIT(loops, LOAD, OPERANDS(at(input, offset), index_of(1), index_of(1)));
}

static void store(loop_ref offset, loop_ref value)
{
    EMIT(loops, STORE, OPERANDS(at(output, offset), index_of(1), index_of(1), value));
}

static loop_ref open_for(loop_ref end)
{
    return ot_loops_open_for(loops, FOR_PLAIN, index_of(0), end, 1);
}

/* The caller frees it. */
static char *finish(void)
{
    struct text text = {0};
    while (loops->block)
        ot_loops_close(loops);
    if (ot_remove_dead_instructions(loops) && ot_loops_verify(loops, "test"))
        ot_loops_print(loops, &text);
    return ot_text_take(&text);
}

static void expect(const char *name, const char *wanted)
{
    char *text = finish();
    if (!tap_ok(text && strcmp(text, wanted) == 0, "%s", name))
        tap_note("got:\n%s", text ? text : "nothing");
    ot_free(text);
}

static void test_identities(void)
{
    begin();
    loop_ref i = open_for(size), six = COMPUTE(loops, MUL, index_of(2), index_of(3));
    loop_ref same =
        COMPUTE(loops, ADD, COMPUTE(loops, MUL, i, index_of(1)), COMPUTE(loops, SUB, i, i));
    store(same, load(COMPUTE(loops, ADD, same, six)));
    expect("constants fold, and i * 1 + (i - i) is i", "  %0: index = for 0, size2, 1\n"
                                                       "    %1: index = add %0, 6\n"
                                                       "    %2: *f32 = address buffer1, %1\n"
                                                       "    %3: f32 = load %2, 1, 1\n"
                                                       "    %4: *f32 = address buffer0, %0\n"
                                                       "    store %4, 1, 1, %3\n");
}

static void test_ranges(void)
{
    begin();
    loop_ref i = open_for(index_of(4)), four = index_of(4);
    loop_ref least = EMIT(loops, MIN, OPERANDS(COMPUTE(loops, REM, i, four), index_of(9)));
    store(least, load(COMPUTE(loops, DIV, i, four)));
    expect("for i below 4, min(i % 4, 9) is i and i / 4 is 0",
           "  %0: f32 = load buffer1, 1, 1\n"
           "  %1: index = for 0, 4, 1\n"
           "    %2: *f32 = address buffer0, %1\n"
           "    store %2, 1, 1, %0\n");
}

static void test_hoisting(void)
{
    begin();
    loop_ref row = open_for(size), column = open_for(size);
    store(column,
          COMPUTE(loops, ADD, COMPUTE(loops, EXP, load(row)), COMPUTE(loops, EXP, load(row))));
    expect("what a loop does not change leaves it, and is computed once",
           "  %0: index = for 0, size2, 1\n"
           "    %1: *f32 = address buffer1, %0\n"
           "    %2: f32 = load %1, 1, 1\n"
           "    %3: f32 = exp %2\n"
           "    %4: f32 = add %3, %3\n"
           "    %5: index = for 0, size2, 1\n"
           "      %6: *f32 = address buffer0, %5\n"
           "      store %6, 1, 1, %4\n");
}

static void test_dead_instructions(void)
{
    begin();
    COMPUTE(loops, EXP, load(open_for(size)));
    ot_loops_close(loops);
    store(ot_loops_open_for(loops, FOR_PLAIN, index_of(4), index_of(4), 1), load(size));
    ot_loops_close(loops);
    store(index_of(0), ot_loops_constant(loops, OPTRACE_F32, 2));
    expect("loops with no effect or no step go", "  store buffer0, 1, 1, 2\n");
    tap_equal(loops->parameters.count, 1, "and so do their parameters");
}

static void test_narrowing(void)
{
    begin();
    loop_ref i = open_for(size), wide = ot_loops_widen(loops, i);
    store(i, load(COMPUTE(loops, MUL, wide, wide)));
    ot_narrow_indices(loops);
    expect("indices get 32 bits, and other integers keep 64", "  %0: index32 = for 0, size2, 1\n"
                                                              "    %1: i64 = cast %0\n"
                                                              "    %2: i64 = mul %1, %1\n"
                                                              "    %3: *f32 = address buffer1, %2\n"
                                                              "    %4: f32 = load %3, 1, 1\n"
                                                              "    %5: *f32 = address buffer0, %0\n"
                                                              "    store %5, 1, 1, %4\n");
}

/* output[i] = input[i + shift], or with `wraps` input[(i + shift) % size]. */
static void add_vector_loop(bool wraps)
{
    begin();
    loop_ref shift = parameter(PARAMETER_SCALAR, OPTRACE_I64);
    loop_ref i = ot_loops_open_for(loops, FOR_VECTORS, index_of(0), size, LANES);
    loop_ref count = EMIT(loops, LANE_COUNT, .code = LANES, OPERANDS(i, size));
    loop_ref mask = EMIT(loops, LANE_MASK, .lanes = LANES, OPERANDS(count));
    loop_ref offsets =
        EMIT(loops, RAMP, .lanes = LANES,
             OPERANDS(ot_loops_widen(loops, i), ot_loops_constant(loops, OPTRACE_I64, 1)));
    offsets = COMPUTE(loops, ADD, offsets, shift);
    if (wraps) {
        offsets = COMPUTE(loops, REM, offsets, ot_loops_widen(loops, size));
        loop_ref fits = COMPUTE(loops, LE, ot_loops_constant(loops, OPTRACE_I64, 0), offsets);
        mask = COMPUTE(loops, AND, mask, EMIT(loops, LIKELY, OPERANDS(fits)));
    }
    loop_ref value = EMIT(loops, GATHER, OPERANDS(input, offsets, mask));
    EMIT(loops, STORE, OPERANDS(at(output, i), index_of(1), count, value));
    ot_free(finish());
}

static void test_tail(void)
{
    add_vector_loop(false);
    expect("a gather of a ramp is a load", "  %0: index = for 0, size2, 8\n"
                                           "    %1: index = lane_count %0, size2\n"
                                           "    %2: i64 = cast %0\n"
                                           "    %3: i64 = add %2, scalar3\n"
                                           "    %4: *f32 = address buffer1, %3\n"
                                           "    %5: f32x8 = load %4, 1, %1\n"
                                           "    %6: *f32 = address buffer0, %0\n"
                                           "    store %6, 1, %1, %5\n");
    ot_split_borders(loops);
    expect("whole vectors get a loop of their own", "  %0: index = and size2, -8\n"
                                                    "  %1: index = for 0, %0, 8\n"
                                                    "    %2: i64 = cast %1\n"
                                                    "    %3: i64 = add %2, scalar3\n"
                                                    "    %4: *f32 = address buffer1, %3\n"
                                                    "    %5: f32x8 = load %4, 1, 8\n"
                                                    "    %6: *f32 = address buffer0, %1\n"
                                                    "    store %6, 1, 8, %5\n"
                                                    "  %7: bool = lt %0, size2\n"
                                                    "  %8: index = lane_count %0, size2\n"
                                                    "  %9: i64 = cast %0\n"
                                                    "  %10: i64 = add %9, scalar3\n"
                                                    "  %11: *f32 = address buffer1, %10\n"
                                                    "  %12: *f32 = address buffer0, %0\n"
                                                    "  if %7\n"
                                                    "    %13: f32x8 = load %11, 1, %8\n"
                                                    "    store %12, 1, %8, %13\n");
}

static void test_interior(void)
{
    add_vector_loop(true);
    ot_split_borders(loops);
    char *text = finish(), *interior = text ? strstr(text, ", 8\n      ") : NULL;
    char *border = interior ? strstr(interior, "= for") : NULL;
    tap_ok(border && strstr(border, "i64x8 = rem") && strstr(border, "= gather"),
           "a border keeps its remainder and its gather");
    if (border)
        *border = '\0';
    tap_ok(border && strstr(interior, "f32x8 = load") && !strstr(interior, "rem") &&
               !strstr(interior, "x8 = le") && !strstr(interior, "mask"),
           "the interior has a plain load, and no remainder or mask");
    ot_free(text);
}

static void expect_refusal(const char *name, const char *reason)
{
    ot_free(finish());
    tap_ok(optrace_error() && strstr(optrace_error()->message, reason), "%s", name);
    optrace_clear_error();
}

static void test_verifier(void)
{
    begin();
    loop_ref value = load(open_for(size));
    ot_loops_close(loops);
    store(size, value);
    expect_refusal("a value is not to be used after its loop", "out of scope");
    begin();
    store(COMPUTE(loops, ADD, size, ot_loops_widen(loops, size)), load(size));
    expect_refusal("an index meets an i64 only through a cast", "different types");
    begin();
    store(size, size);
    expect_refusal("a store has its pointer's type", "another type");
}

int main(void)
{
    test_identities();
    test_ranges();
    test_hoisting();
    test_dead_instructions();
    test_narrowing();
    test_tail();
    test_interior();
    test_verifier();
    ot_loops_release(loops);
    return tap_done();
}
