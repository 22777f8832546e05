/* The transforms that make functions: how they nest, and what they do with compiled functions,
 * control flow, random draws and derivatives of the user's. */
#include "transforms/support.h"

#define N(value) optrace_scalar(value)
#define X (in[0].tensor)
#define Y (in[1].tensor)

enum { MAX_FUNCTIONS = 128 };

static optrace_function functions[MAX_FUNCTIONS];
static int function_count, runs;

static optrace_function kept(optrace_function f)
{
    return functions[function_count++] = f;
}

#define COMPILE(body, inputs, outputs) kept(optrace_compile(#body, body, inputs, outputs))
#define GRAD(f) kept(optrace_grad(f, INTS(0)))
#define VMAP(f, ...) kept(optrace_vmap(f, (int[]){__VA_ARGS__}))

static optrace_tensor first_of(optrace_function f, const optrace_value *in)
{
    optrace_value out[8];
    optrace_call(f, in, out, NULL, 0);
    return out[0].tensor;
}

#define CALL(f, ...) first_of(f, (const optrace_value *)TENSORS(__VA_ARGS__))

static optrace_tensor one_two_three(void)
{
    return floats(NUMBERS(1, 2, 3));
}

static optrace_tensor two_by_three(void)
{
    return upload(OPTRACE_F32, SHAPE(2, 3), (double[]){1, 2, 3, 4, 5, 6});
}

/* sum(x^3 y) */
BODY(cubes)
{
    runs++;
    out[0].tensor = optrace_sum_axes(optrace_mul(optrace_mul(optrace_square(X), X), Y), 0, NULL);
}

/* x times the derivative of x + y by y, which is 1 unless the levels are confused. */
BODY(shifted)
{
    out[0].tensor = optrace_add(X, *(const optrace_tensor *)config);
}

BODY(confusing)
{
    optrace_function inner = optrace_compile("shifted", shifted, 1, 1);
    optrace_function slope = optrace_grad(inner, INTS(0));
    optrace_value results[2];
    optrace_free_function(inner);
    optrace_call(slope, in, results, &X, 0);
    optrace_free_function(slope);
    out[0].tensor = optrace_mul(X, results[0].tensor);
}

static void test_nesting(void)
{
    optrace_function f = COMPILE(cubes, 2, 1);
    optrace_tensor x = one_two_three();
    optrace_value out[3];
    optrace_call(kept(optrace_grad(f, INTS(1, 0))), VALUES(TENSOR(x), TENSOR(x)), out, NULL, 0);
    expect(has_numbers(out[0].tensor, NUMBERS(1, 8, 27)) &&
               has_numbers(out[1].tensor, NUMBERS(3, 24, 81)) &&
               has_numbers(out[2].tensor, NUMBERS(98)),
           "gradients come in wrt's order, then the outputs, and one tensor may be two inputs");
    expect(has_numbers(CALL(GRAD(GRAD(GRAD(f))), N(2), N(5)), NUMBERS(30)),
           "grad nests three deep, on scalars");
    expect(has_numbers(CALL(GRAD(COMPILE(confusing, 1, 1)), floats(NUMBERS(3))), NUMBERS(1)),
           "an inner gradient takes an outer input for a constant");
    optrace_function slope = kept(optrace_jvp(f, INTS(0)));
    expect(has_numbers(CALL(kept(optrace_jvp(slope, INTS(0))), x, N(1), N(1), N(1)), NUMBERS(36)),
           "jvp nests in itself");
    expect(has_numbers(CALL(GRAD(slope), x, N(1), N(1)), NUMBERS(6, 12, 18)), "and inside grad");
    optrace_tensor basis = upload(OPTRACE_F32, SHAPE(2, 3), (double[]){1, 0, 0, 0, 0, 1});
    optrace_function hessian =
        VMAP(kept(optrace_jvp(GRAD(f), INTS(0))), OPTRACE_NOT_MAPPED, OPTRACE_NOT_MAPPED, 0);
    expect(has_numbers(CALL(hessian, x, N(1), basis), NUMBERS(6, 0, 0, 0, 0, 18)),
           "vmap of jvp of grad gives rows of the Hessian");
    expect(has_numbers(CALL(GRAD(f), optrace_expand(floats(NUMBERS(2)), SHAPE(3)), x),
                       NUMBERS(12, 24, 36)),
           "each element of an expanded input has its own gradient");
    CALL(GRAD(f), optrace_empty(OPTRACE_I32, SHAPE(3)), x);
    expect_error("bad_dtype", "needs floats for in[0]", "an integer input has no gradient");
    CALL(GRAD(VMAP(f, 0, 0)), x, x);
    expect_error("shape_mismatch", "one element for out[0]", "grad needs one element");
    optrace_grad(f, INTS(2));
    expect_error("bad_argument", "has 2 inputs", "wrt names inputs");
}

static void test_skipped_bodies(void)
{
    optrace_function f = kept(compile_skipping("cubes", cubes, 2, 1));
    optrace_function each = VMAP(GRAD(f), 0, OPTRACE_NOT_MAPPED);
    bool is_right = true;
    runs = 0;
    for (int rows = 2; rows < 7; rows++) {
        for (int tier = 0; tier <= TIERS; tier++) {
            optrace_tensor x = optrace_full(OPTRACE_F32, SHAPE(rows, 3), rows);
            optrace_tensor g = CALL(each, x, N(tier));
            is_right &= optrace_numel(g) == 3L * rows && holds(g, (float)(3 * rows * rows * tier));
        }
    }
    expect(is_right && runs == 2,
           "a transformed function skips its body, at new sizes and with new scalars");
    optrace_tensor x = one_two_three();
    for (int tier = 0; tier < TIERS; tier++)
        CALL(f, x, N(2));
    optrace_scope scope = optrace_enter_grad(1, &x);
    expect(has_numbers(gradient_of(CALL(f, x, N(2))), NUMBERS(6, 24, 54)),
           "a tape sees the calls of a function that has a shortcut");
    optrace_exit(scope);
}

BODY(own_scope)
{
    optrace_scope scope = optrace_enter_grad(1, &X);
    out[0].tensor = gradient_of(optrace_mul(X, Y));
    out[1].tensor = optrace_detach(X);
    optrace_exit(scope);
}

static void test_scope_in_skipped_body(void)
{
    optrace_function f = kept(compile_skipping("own_scope", own_scope, 2, 2));
    optrace_tensor x = one_two_three();
    optrace_value out[2];
    bool is_right = true;
    for (int tier = 0; tier <= TIERS; tier++) {
        is_right &= has_numbers(CALL(f, x, x), NUMBERS(2, 4, 6));
        optrace_call(f, VALUES(TENSOR(x), TENSOR(optrace_detach(x))), out, NULL, 0);
        is_right &= has_numbers(out[0].tensor, NUMBERS(1, 2, 3));
    }
    optrace_scope scope = optrace_enter_grad(1, &x);
    expect(is_right && has_numbers(gradient_of(out[1].tensor), NUMBERS(0, 0, 0)),
           "a shortcut tells detached views apart, among its arguments and its results");
    optrace_exit(scope);
}

BODY(product)
{
    out[0].tensor = optrace_mul(X, Y);
}

BODY(noise)
{
    out[0].tensor = optrace_randn(OPTRACE_F32, SHAPE(3), Y);
}

BODY(overwrite)
{
    optrace_copy(X, Y);
    out[0] = in[0];
}

BODY(peek)
{
    download(X);
    out[0] = in[0];
}

static void test_vmap(void)
{
    optrace_function f = COMPILE(product, 2, 1);
    optrace_tensor x = one_two_three(), matrix = two_by_three();
    struct counts before = counts_now();
    optrace_tensor outer = CALL(VMAP(VMAP(f, OPTRACE_NOT_MAPPED, 0), 0, OPTRACE_NOT_MAPPED), x, x);
    expect(counts_since(before).launches == 1 &&
               has_numbers(outer, NUMBERS(1, 2, 3, 2, 4, 6, 3, 6, 9)),
           "vmap nests, and makes one launch");
    expect(has_numbers(CALL(VMAP(f, -1, 0), matrix, x), NUMBERS(1, 4, 4, 10, 9, 18)),
           "any axis may be mapped");
    optrace_tensor halves = optrace_empty(OPTRACE_F16, SHAPE(2));
    expect(optrace_dtype_of(CALL(VMAP(f, 0, OPTRACE_NOT_MAPPED), x, halves)) == OPTRACE_F16,
           "an example of rank 0 promotes as it would alone");
    expect(optrace_numel(
               CALL(VMAP(f, 0, OPTRACE_NOT_MAPPED), optrace_narrow(matrix, 0, 0, 0), x)) == 0,
           "a batch may be empty");

    optrace_function draw = COMPILE(noise, 2, 1);
    optrace_tensor seeds = optrace_arange(OPTRACE_I64, 5, 8, 1);
    optrace_tensor own = CALL(VMAP(draw, 0, 0), x, seeds);
    optrace_tensor shared = CALL(VMAP(draw, 0, OPTRACE_NOT_MAPPED), x, optrace_select(seeds, 0, 1));
    struct numbers alone = download(CALL(draw, x, optrace_select(seeds, 0, 1)));
    expect(has_numbers(optrace_select(own, 0, 1), 3, alone.at) &&
               download(own).at[0] != alone.at[0],
           "with a mapped seed, each example draws what it would alone");
    expect(has_numbers(optrace_select(shared, 0, 0), 3, alone.at) &&
               has_numbers(optrace_select(shared, 0, 2), 3, alone.at),
           "with a shared seed, all draw the same");

    optrace_function write = COMPILE(overwrite, 2, 1);
    CALL(VMAP(write, 1, 0), matrix, x);
    expect(has_numbers(matrix, NUMBERS(1, 2, 3, 1, 2, 3)), "a write to a mapped input reaches it");
    CALL(VMAP(write, OPTRACE_NOT_MAPPED, 0), x, matrix);
    expect_error("not_batchable", "all write to one tensor",
                 "examples may not write a shared input");
    CALL(VMAP(COMPILE(peek, 1, 1), 0), matrix);
    expect_error("not_batchable", "optrace_read", "an example cannot be read");
    CALL(VMAP(f, 0, 0), matrix, x);
    expect_error("shape_mismatch", "axis 0 of in[1]", "mapped axes must agree");
    CALL(VMAP(f, 1, OPTRACE_NOT_MAPPED), matrix, x);
    expect_error("shape_mismatch", "[2] and [3]", "an error speaks of one example's shapes");
}

BODY(is_small)
{
    out[0].tensor = optrace_lt(X, N(10));
}

BODY(squared)
{
    out[0].tensor = optrace_square(X);
}

BODY(negated)
{
    out[0].tensor = optrace_neg(X);
}

BODY(branch)
{
    optrace_cond(optrace_lt(X, N(2.5)), squared, negated, 1, in, 1, out, NULL);
}

BODY(loop)
{
    optrace_while(is_small, squared, 1, in, out, NULL);
}

static void test_control_flow(void)
{
    for (int skips = 0; skips < 2; skips++) {
        optrace_function choose = COMPILE(branch, 1, 1), repeat = COMPILE(loop, 1, 1);
        optrace_set_skip_body(choose, skips);
        optrace_set_skip_body(repeat, skips);
        optrace_function slopes[] = {GRAD(choose), GRAD(repeat), VMAP(GRAD(choose), 0),
                                     VMAP(GRAD(repeat), 0), kept(optrace_jvp(repeat, INTS(0)))};
        optrace_tensor x = floats(NUMBERS(2, 4, 11));
        bool is_right = true;
        for (int tier = 0; tier < TIERS; tier++) {
            is_right &= has_numbers(CALL(slopes[0], optrace_select(x, 0, 0)), NUMBERS(4)) &&
                        has_numbers(CALL(slopes[0], optrace_select(x, 0, 1)), NUMBERS(-1)) &&
                        has_numbers(CALL(slopes[1], optrace_select(x, 0, 0)), NUMBERS(32)) &&
                        has_numbers(CALL(slopes[2], x), NUMBERS(4, -1, -1)) &&
                        has_numbers(CALL(slopes[3], x), NUMBERS(32, 8, 1)) &&
                        has_numbers(CALL(slopes[4], optrace_select(x, 0, 1), N(1)), NUMBERS(8));
        }
        expect(is_right, "cond and while have derivatives, and each example goes its own way%s",
               skips ? ", with their bodies skipped" : "");
    }
}

static optrace_tensor outer_factor;

BODY(root)
{
    out[0].tensor = optrace_mul(optrace_sqrt(X), outer_factor);
}

BODY(root_if_positive)
{
    optrace_cond(optrace_gt(X, N(0)), root, negated, 1, in, 1, out, NULL);
}

BODY(is_above_one)
{
    out[0].tensor = optrace_gt(X, N(1));
}

BODY(logarithm)
{
    out[0].tensor = optrace_log(optrace_sqrt(X));
}

BODY(logarithms)
{
    optrace_while(is_above_one, logarithm, 1, in, out, NULL);
}

static void test_idle_examples(void)
{
    optrace_function choose = COMPILE(root_if_positive, 1, 1);
    optrace_tensor x = floats(NUMBERS(-1, 4, 0)), g[2];
    outer_factor = optrace_squeeze(floats(NUMBERS(3)), 0);
    optrace_scope trace = optrace_enter_trace("idle");
    optrace_scope scope = optrace_enter_grad(2, TENSORS(x, outer_factor));
    optrace_backward(CALL(VMAP(choose, 0), x), NONE, g);
    optrace_exit(scope);
    expect(has_numbers(g[0], NUMBERS(-1, 0.75, -1)) && has_numbers(g[1], NUMBERS(2)),
           "a branch that an example does not take puts no NaN in a gradient");
    if (tests_all()) {
        optrace_tensor square = optrace_expand(x, SHAPE(2, 3));
        expect(
            has_numbers(CALL(VMAP(VMAP(GRAD(choose), 0), 1), square),
                        NUMBERS(-1, -1, 0.75, 0.75, -1, -1)) &&
                has_numbers(CALL(VMAP(GRAD(choose), 0), optrace_narrow(x, 0, 0, 1)), NUMBERS(-1)),
            "nor in nested batches, nor if no example takes it");
        expect(has_numbers(CALL(VMAP(GRAD(COMPILE(logarithms, 1, 1)), 0), x), NUMBERS(1, 0.125, 1)),
               "nor does a round of a loop that an example has left");
    }
    optrace_exit(trace);
}

/* The branches below get no inputs. They find an example's tensor here, as a closure would. */
static optrace_tensor captured;
static optrace_function own_root;

BODY(captured_root)
{
    (void)in;
    optrace_tensor vector = optrace_unsqueeze(captured, 0);
    out[0].tensor = optrace_select(optrace_sqrt(optrace_cat(2, TENSORS(vector, vector), 0)), 0, 1);
}

BODY(captured_own_root)
{
    (void)in;
    out[0].tensor = CALL(own_root, captured);
}

BODY(captured_negated)
{
    (void)in;
    out[0].tensor = optrace_neg(captured);
}

BODY(captured_root_if_small)
{
    optrace_cond(optrace_lt(captured, N(10)), captured_root, captured_negated, 0, in, 1, out, NULL);
}

BODY(captured_as_index)
{
    (void)in;
    optrace_tensor index = optrace_cast(optrace_unsqueeze(captured, 0), OPTRACE_I64);
    optrace_tensor table = optrace_arange(OPTRACE_F32, 0, 17, 1);
    out[0].tensor = optrace_mul(optrace_squeeze(optrace_gather(table, 0, index), 0), captured);
}

static optrace_body *positive_branch;

BODY(captures_if_positive)
{
    captured = X;
    optrace_cond(optrace_gt(X, N(0)), positive_branch, captured_negated, 0, in, 1, out, NULL);
}

BODY(plain_root)
{
    out[0].tensor = optrace_sqrt(X);
}

BODY(root_backward)
{
    out[0].tensor = optrace_div(in[2].tensor, optrace_mul(optrace_sqrt(X), N(2)));
}

static void test_captured_examples(void)
{
    const struct {
        optrace_body *branch;
        double slopes[4];
        const char *name;
    } cases[] = {{captured_root, {-1, 0.25, -1, 0.125}, "a view in a list"},
                 {captured_own_root, {-1, 0.25, -1, 0.125}, "a function's own derivative"},
                 {captured_root_if_small, {-1, 0.25, -1, -1}, "a branch inside it"},
                 {captured_as_index, {-1, 4, -1, 16}, "an index"}};
    own_root = kept(optrace_custom_vjp(COMPILE(plain_root, 1, 1), COMPILE(root_backward, 3, 1)));
    optrace_tensor x = floats(NUMBERS(-100, 4, 0, 16));
    for (int i = 0; i < LIST_LENGTH(cases); i++) {
        positive_branch = cases[i].branch;
        optrace_function choose = COMPILE(captures_if_positive, 1, 1);
        optrace_scope trace = optrace_enter_trace("captured");
        optrace_scope scope = optrace_enter_grad(1, &x);
        optrace_tensor outside = gradient_of(CALL(VMAP(choose, 0), x));
        optrace_exit(scope);
        bool is_right = has_numbers(outside, 4, cases[i].slopes);
        if (tests_all())
            is_right &=
                has_numbers(CALL(VMAP(GRAD(choose), 0), x), 4, cases[i].slopes) &&
                has_numbers(CALL(VMAP(VMAP(GRAD(choose), 0), 0), optrace_reshape(x, SHAPE(2, 2))),
                            4, cases[i].slopes);
        expect(is_right, "a branch that captures a mapped tensor sees no idle example through %s",
               cases[i].name);
        optrace_exit(trace);
    }
}

static void test_pullback(void)
{
    optrace_tensor x = floats(NUMBERS(1, 2, 3));
    optrace_scope trace = optrace_enter_trace("forward"), scope = optrace_enter_grad(1, &x);
    optrace_tensor cube = optrace_mul(optrace_square(x), x);
    optrace_function f = kept(optrace_pullback(2, TENSORS(cube, gradient_of(cube))));
    CALL(f, x, x);
    expect_error("scope_order", "still open", "a pullback waits for the end of its scope");
    optrace_exit(scope);
    optrace_exit(trace);
    expect(has_numbers(CALL(f, x, N(1)), NUMBERS(9, 36, 99)) &&
               has_numbers(CALL(f, x, N(2)), NUMBERS(15, 48, 117)),
           "a pullback outlives its scope and its trace, and goes through a gradient");
    CALL(f, floats(NUMBERS(1, 2)), x);
    expect_error("shape_mismatch", "cotangent", "its cotangents must fit");
    optrace_fill(x, 0);
    CALL(f, x, x);
    expect_error("overwritten_saved_tensor", "optrace_fill", "it notices a later write");
}

static optrace_kernel multiply_kernel;

BODY(by_kernel)
{
    out[0].tensor = optrace_empty_like(X);
    optrace_launch(multiply_kernel, SHAPE(optrace_numel(X)), 3, TENSORS(X, Y, out[0].tensor));
}

/* Ten times the true gradient of a product, which tells that it was used. */
BODY(tenfold)
{
    optrace_tensor scaled = optrace_mul(in[3].tensor, N(10));
    out[0].tensor = optrace_mul(scaled, Y);
    out[1].tensor = optrace_mul(scaled, X);
}

BODY(with_outer_factor)
{
    out[0].tensor = optrace_mul(X, outer_factor);
}

BODY(just_one)
{
    (void)in;
    out[0].tensor = optrace_ones(OPTRACE_F32, 0, NULL);
}

static void test_custom_derivatives(void)
{
    multiply_kernel = optrace_define_portable_kernel(
        "multiply(in f32 a, in f32 b, out f32 c)",
        "kernel void multiply(global const float *a, global const float *b, global float *c)"
        "{ c[get_global_id(0)] = a[get_global_id(0)] * b[get_global_id(0)]; }");
    optrace_function backward = COMPILE(tenfold, 4, 2);
    optrace_function launch = kept(optrace_custom_vjp(COMPILE(by_kernel, 2, 1), backward));
    optrace_function f = kept(optrace_custom_vjp(COMPILE(product, 2, 1), backward));
    optrace_tensor x = one_two_three(), matrix = two_by_three();
    optrace_function pull = kept(optrace_vjp(launch, INTS(0)));
    optrace_set_skip_body(pull, true);
    bool is_right = true;
    for (int tier = 0; tier < TIERS; tier++)
        is_right &=
            has_numbers(CALL(pull, x, x, N(tier)), NUMBERS(10 * tier, 20 * tier, 30 * tier));
    expect(is_right, "a function that launches a kernel gets a derivative");
    expect(has_numbers(CALL(kept(optrace_jvp(launch, INTS(1))), x, x, N(1)), NUMBERS(10, 20, 30)),
           "forward mode follows from it");
    optrace_scope outer = optrace_enter_grad(1, &x);
    optrace_tensor shared = gradient_of(CALL(VMAP(f, OPTRACE_NOT_MAPPED, 0), x, matrix));
    expect(has_numbers(shared, NUMBERS(50, 70, 90)), "it holds through vmap");
    optrace_function pairs = VMAP(VMAP(f, OPTRACE_NOT_MAPPED, 0), 0, OPTRACE_NOT_MAPPED);
    expect(has_numbers(gradient_of(CALL(pairs, x, one_two_three())), NUMBERS(60, 60, 60)),
           "and through two that map different inputs");
    optrace_function flat = kept(optrace_custom_vjp(COMPILE(just_one, 2, 1), backward));
    optrace_tensor ones = CALL(VMAP(flat, 0, OPTRACE_NOT_MAPPED), x, N(1));
    expect(has_numbers(gradient_of(optrace_mul(ones, one_two_three())), NUMBERS(10, 20, 30)),
           "each example has its own cotangent of an output that they share");
    expect(has_numbers(gradient_of(gradient_of(CALL(launch, x, x))), NUMBERS(20, 20, 20)),
           "it is differentiated in turn");
    outer_factor = x;
    CALL(kept(optrace_custom_vjp(COMPILE(with_outer_factor, 2, 1), backward)), x, x);
    expect_error("no_derivative", "was not given", "a watched tensor may not go round it");
    CALL(kept(optrace_custom_vjp(COMPILE(overwrite, 2, 1), backward)), x, one_two_three());
    expect_error("no_derivative", "writes in[0]", "nor be written inside it");
    optrace_exit(outer);
    optrace_free_kernel(multiply_kernel);
}

static optrace_kernel shift_kernel;

/* From a, x and y; then the new y, and its cotangent. */
BODY(scale_backward)
{
    optrace_tensor a = X, x = Y, y = in[2].tensor, cotangent = in[4].tensor;
    out[0].tensor = optrace_mul(cotangent, optrace_mul(x, y));
    out[1].tensor = optrace_mul(cotangent, optrace_mul(a, y));
    out[2].tensor = optrace_mul(cotangent, optrace_mul(a, x));
}

static void shift(int by, optrace_tensor from, optrace_tensor to)
{
    optrace_launch(shift_kernel, SHAPE(3), 3, TENSORS(optrace_scalar_int(by), from, to));
}

BODY(shift_backward)
{
    out[0].tensor = out[2].tensor = N(0);
    out[1].tensor = optrace_empty_like(Y);
    optrace_launch(shift_kernel, SHAPE(3), 3, TENSORS(optrace_neg(X), in[4].tensor, out[1].tensor));
}

/* Four shifts between two buffers, which is one in all. */
BODY(shift_to_and_fro)
{
    optrace_tensor buffers[] = {optrace_clone(X), optrace_empty_like(X)};
    for (int step = 0; step < 4; step++)
        shift(1, buffers[step % 2], buffers[1 - step % 2]);
    out[0].tensor = buffers[0];
}

static void test_kernel_derivatives(void)
{
    optrace_kernel scale = optrace_define_portable_kernel(
        "scale(f32 a, in f32 x, inout f32 y)",
        "kernel void scale(float a, global const float *x, global float *y)"
        "{ y[get_global_id(0)] *= a * x[get_global_id(0)]; }");
    shift_kernel = optrace_define_portable_kernel(
        "shift(i32 by, in f32 x, out f32 y)",
        "kernel void shift(int by, global const float *x, global float *y)"
        "{ y[(get_global_id(0) + 3 + by) % 3] = x[get_global_id(0)]; }");
    optrace_tensor x = one_two_three(), matrix = two_by_three(), a = N(2), g[3];
    optrace_tensor columns = optrace_reshape(matrix, SHAPE(3, 2));
    optrace_scope scope = optrace_enter_grad(1, &x);
    optrace_tensor pairs = optrace_reshape(two_by_three(), SHAPE(3, 2));
    optrace_launch(scale, SHAPE(3), 3, TENSORS(N(1), x, optrace_select(pairs, 1, 0)));
    gradient_of(pairs);
    expect_error("no_derivative", "'scale'", "a kernel is named even if its result is copied back");
    optrace_exit(scope);

    optrace_set_kernel_vjp(scale, COMPILE(tenfold, 4, 2));
    expect_error("bad_argument", "3 arguments and writes 1", "a kernel's derivative must fit it");
    optrace_set_kernel_vjp(scale, COMPILE(scale_backward, 5, 3));
    optrace_set_kernel_vjp(shift_kernel, COMPILE(shift_backward, 5, 3));
    optrace_set_kernel_vjp(scale, COMPILE(scale_backward, 5, 3));
    expect_error("bad_argument", "already", "and is set once");
    optrace_scope trace = optrace_enter_trace("kernels");
    scope = optrace_enter_grad(3, TENSORS(a, x, matrix));
    for (int step = 0; step < 2; step++)
        optrace_launch(scale, SHAPE(3), 3, TENSORS(a, x, optrace_select(columns, 1, 0)));
    optrace_backward(matrix, NONE, g);
    optrace_exit(scope);
    expect(has_numbers(optrace_cast(g[0], OPTRACE_F32), NUMBERS(232)) &&
               has_numbers(g[1], NUMBERS(8, 48, 120)) &&
               has_numbers(g[2], NUMBERS(4, 1, 16, 1, 36, 1)),
           "a kernel that updates a view in place has gradients for its number and its tensors");
    optrace_exit(trace);

    optrace_function f = kept(compile_skipping("shifts", shift_to_and_fro, 1, 1));
    optrace_function pull = kept(optrace_vjp(f, INTS(0)));
    bool is_right = true;
    for (int tier = 0; tier < TIERS; tier++)
        is_right &= has_numbers(CALL(pull, x, x), NUMBERS(2, 3, 1));
    expect(is_right, "buffers that its derivative does not read may be overwritten");
    expect(has_numbers(CALL(kept(optrace_jvp(f, INTS(0))), x, x), NUMBERS(3, 1, 2)),
           "forward mode follows from a derivative that launches the kernel itself");

    optrace_tensor factor = one_two_three(), y = one_two_three();
    scope = optrace_enter_grad(1, &y);
    optrace_launch(scale, SHAPE(3), 3, TENSORS(a, factor, y));
    put(factor, 0);
    gradient_of(y);
    expect_error("overwritten_saved_tensor", "optrace_write", "those that it reads may not");
    optrace_exit(scope);
    optrace_free_kernel(scale), optrace_free_kernel(shift_kernel);
}

enum { STEPS = 6, WIDTH = 1 << 16 };

BODY(chain)
{
    runs++;
    out[0] = in[0];
    for (int step = 0; step < STEPS; step++)
        out[0].tensor = optrace_sin(optrace_mul(out[0].tensor, outer_factor));
}

/* `links` are called one after another, each in a trace of its own. */
static int64_t bytes_held_for(optrace_function link, bool is_nested, optrace_tensor *gradient)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor x = optrace_full(OPTRACE_F32, SHAPE(WIDTH), 0.5);
    optrace_device_synchronize(), optrace_empty_cache();
    int64_t before = optrace_counter("held_bytes");
    optrace_scope scope = optrace_enter_grad(1, &outer_factor);
    optrace_scope around = is_nested ? optrace_enter_checkpoint() : optrace_enter_null();
    for (int i = 0; i < 3; i++)
        x = CALL(link, x);
    optrace_exit(around);
    optrace_device_synchronize(), optrace_empty_cache();
    int64_t held = optrace_counter("held_bytes") - before;
    *gradient = optrace_keep(gradient_of(x));
    optrace_exit(scope);
    optrace_exit(arena);
    return held;
}

static void test_checkpoints(void)
{
    optrace_function plain = COMPILE(chain, 1, 1), light = kept(optrace_checkpoint(plain));
    optrace_tensor wanted, got, nested;
    outer_factor = floats(NUMBERS(1.1));
    int64_t all = bytes_held_for(plain, false, &wanted);
    runs = 0;
    int64_t few = bytes_held_for(light, false, &got);
    expect(few * STEPS < all && runs == 3,
           "a checkpoint keeps only its inputs, and runs its body once");
    bytes_held_for(light, true, &nested);
    expect(has_numbers(got, 1, download(wanted).at) && has_numbers(nested, 1, download(wanted).at),
           "the gradient is the same, nested too, for a tensor that was no input");
}

int main(void)
{
    start_without_verifying();
    /* Each call builds a kernel, so only OPTRACE_TEST_ALL=1 runs those after the first few. */
    enum { QUICK_TESTS = 7 };
    void (*const tests[])(void) = {test_skipped_bodies,
                                   test_scope_in_skipped_body,
                                   test_custom_derivatives,
                                   test_kernel_derivatives,
                                   test_idle_examples,
                                   test_captured_examples,
                                   test_pullback,
                                   test_nesting,
                                   test_vmap,
                                   test_control_flow,
                                   test_checkpoints};
    for (int i = 0; i < (tests_all() ? LIST_LENGTH(tests) : QUICK_TESTS); i++) {
        optrace_scope arena = optrace_enter_arena();
        tests[i]();
        optrace_exit(arena);
        while (function_count)
            optrace_free_function(functions[--function_count]);
    }
    return tap_done();
}
