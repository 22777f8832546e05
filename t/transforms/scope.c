/* Gradient scopes and dual scopes: what they follow, what they refuse, and where they may stand. */
#include "transforms/support.h"

#include <pthread.h>
#include <string.h>

#define N(value) optrace_scalar(value)

static optrace_tensor one_two_three(void)
{
    return floats(NUMBERS(1, 2, 3));
}

static optrace_tensor cube(optrace_tensor x)
{
    return optrace_mul(optrace_square(x), x);
}

static void test_results(void)
{
    optrace_tensor x = one_two_three(), unused = floats(NUMBERS(5, 6)), y = one_two_three(), g[3];
    optrace_scope scope = optrace_enter_grad(3, TENSORS(x, unused, y));
    optrace_tensor sum = optrace_add(x, y);
    optrace_backward(sum, floats(NUMBERS(1, 10, 100)), g);
    expect(has_numbers(g[0], NUMBERS(1, 10, 100)) && has_numbers(g[1], NUMBERS(0, 0)),
           "the seed weighs the result, and an unused tensor gets zeros");
    put(g[0], 7);
    expect(has_numbers(g[2], NUMBERS(1, 10, 100)), "each gradient has memory of its own");
    optrace_backward(sum, N(2), g);
    expect(has_numbers(g[0], NUMBERS(2, 2, 2)), "a tape serves again, and a seed broadcasts");
    optrace_backward(x, NONE, g);
    expect(has_numbers(g[0], NUMBERS(1, 1, 1)) && has_numbers(g[2], NUMBERS(0, 0, 0)),
           "a watched tensor may be the result");
    optrace_exit(scope);

    optrace_tensor rate = N(3);
    scope = optrace_enter_grad(1, &rate);
    expect(
        has_numbers(gradient_of(optrace_mul(x, optrace_square(optrace_alias(rate)))), NUMBERS(36)),
        "a scalar may be watched");
    optrace_exit(scope);

    optrace_tensor flat = floats(NUMBERS(1, 2, 3, 4, 5));
    scope = optrace_enter_grad(
        2, TENSORS(optrace_narrow(flat, 0, 0, 3), optrace_narrow(flat, 0, 2, 2)));
    optrace_backward(optrace_square(flat), NONE, g);
    expect(has_numbers(g[0], NUMBERS(2, 4, 6)) && has_numbers(g[1], NUMBERS(6, 8)),
           "watched views of one buffer get the gradients of their elements");
    optrace_exit(scope);
}

/* Each phase runs eagerly or in a trace, and the scope stands around the traces. */
static optrace_tensor phase_values[PHASES + 1];

static void run_phase(int phase, const void *program)
{
    (void)program;
    optrace_tensor x = phase_values[phase];
    phase_values[phase + 1] = optrace_keep(phase == 2 ? gradient_of(x) : optrace_square(x));
}

static void test_traces(void)
{
    optrace_tensor x = phase_values[0] = one_two_three();
    bool is_right = true;
    for (int form = 0; form < FORMS; form++) {
        optrace_scope scope = optrace_enter_grad(1, &x);
        run_in_form(form, run_phase, NULL);
        optrace_exit(scope);
        is_right &= has_numbers(phase_values[PHASES], NUMBERS(4, 32, 108));
    }
    expect(is_right, "traces may cut a gradient scope anywhere");

    struct counts before = counts_now();
    optrace_scope trace = optrace_enter_trace("both passes");
    optrace_scope scope = optrace_enter_grad(1, &x);
    optrace_tensor g = optrace_keep(gradient_of(optrace_square(optrace_square(x))));
    optrace_exit(scope);
    optrace_exit(trace);
    expect(counts_since(before).launches == 1 && has_numbers(g, NUMBERS(4, 32, 108)),
           "a trace around both passes fuses them");

    trace = optrace_enter_trace("broken");
    scope = optrace_enter_grad(1, &x);
    optrace_tensor squares = optrace_square(x);
    is_right = has_numbers(squares, NUMBERS(1, 4, 9));
    expect(is_right && has_numbers(gradient_of(optrace_square(squares)), NUMBERS(4, 32, 108)),
           "a graph break keeps the level");
    optrace_exit(scope);
    optrace_exit(trace);

    before = counts_now();
    optrace_scope fake = optrace_enter_fake();
    optrace_tensor big = optrace_empty(OPTRACE_F16, SHAPE(1 << 18, 1 << 18));
    scope = optrace_enter_grad(1, &big);
    g = gradient_of(optrace_softmax(optrace_matmul(big, big), 0));
    optrace_exit(scope);
    optrace_exit(fake);
    expect(optrace_size(g, 1) == 1 << 18 && optrace_dtype_of(g) == OPTRACE_F16 &&
               counts_since(before).launches == 0,
           "a fake scope gives a gradient's dtype and shape");
}

static void test_pauses(void)
{
    optrace_tensor x = one_two_three();
    optrace_scope scope = optrace_enter_grad(1, &x);
    expect(has_numbers(gradient_of(optrace_mul(x, optrace_detach(x))), NUMBERS(1, 2, 3)),
           "a detached view is a constant");
    optrace_scope paused = optrace_enter_no_grad();
    optrace_tensor copy = optrace_clone(x), view = optrace_flatten(x);
    optrace_scope inner = optrace_enter_grad(1, &x);
    optrace_tensor twice = gradient_of(optrace_square(optrace_flatten(x)));
    optrace_exit(inner);
    optrace_exit(paused);
    expect(has_numbers(gradient_of(optrace_mul(x, copy)), NUMBERS(1, 2, 3)) &&
               has_numbers(gradient_of(optrace_mul(x, view)), NUMBERS(1, 2, 3)),
           "so is a result or a view that is made under no_grad");
    expect(has_numbers(twice, NUMBERS(2, 4, 6)) &&
               has_numbers(gradient_of(twice), NUMBERS(0, 0, 0)),
           "a gradient scope works inside no_grad, unseen by the outer tape");
    paused = optrace_enter_inference(true);
    copy = optrace_clone(x);
    inner = optrace_enter_inference(false);
    optrace_tensor followed = optrace_clone(x);
    optrace_exit(inner);
    optrace_exit(paused);
    expect(has_numbers(gradient_of(optrace_mul(followed, copy)), NUMBERS(1, 2, 3)),
           "inference pauses the tape until it is turned off");
    optrace_exit(scope);
}

static void test_higher_orders(void)
{
    optrace_tensor x = one_two_three();
    optrace_scope outer = optrace_enter_grad(1, &x), inner = optrace_enter_grad(1, &x);
    optrace_tensor first = gradient_of(cube(x));
    optrace_exit(inner);
    expect(has_numbers(gradient_of(first), NUMBERS(6, 12, 18)), "gradient scopes nest");
    first = gradient_of(cube(x));
    optrace_tensor second = gradient_of(first);
    expect(has_numbers(second, NUMBERS(6, 12, 18)) &&
               has_numbers(gradient_of(second), NUMBERS(6, 6, 6)),
           "a gradient can be differentiated in its own scope, twice over");
    optrace_backward(optrace_square(x), x, &first);
    expect(has_numbers(gradient_of(first), NUMBERS(4, 8, 12)), "and so can its seed");

    inner = optrace_enter_dual();
    first = gradient_of(cube(optrace_make_dual(x, N(1))));
    second = optrace_tangent(first);
    optrace_exit(inner);
    expect(has_numbers(second, NUMBERS(6, 12, 18)) &&
               has_numbers(gradient_of(second), NUMBERS(6, 6, 6)),
           "a backward pass inside a dual scope has tangents, which have gradients");
    optrace_exit(outer);
}

static void test_duals(void)
{
    optrace_tensor x = one_two_three(), direction = floats(NUMBERS(1, 10, 100));
    optrace_scope scope = optrace_enter_dual();
    optrace_tensor dual = optrace_make_dual(x, direction);
    optrace_scope paused = optrace_enter_no_grad();
    optrace_tensor y = optrace_square(dual);
    optrace_exit(paused);
    expect(has_numbers(optrace_primal(y), NUMBERS(1, 4, 9)) &&
               has_numbers(optrace_tangent(y), NUMBERS(2, 40, 600)),
           "a dual tensor carries a tangent, under no_grad too");
    paused = optrace_enter_inference(true);
    optrace_tensor inferred = optrace_square(dual);
    optrace_exit(paused);
    optrace_tensor constants[] = {x, optrace_primal(y), optrace_detach(y), inferred};
    bool are_constant = true;
    for (int i = 0; i < LIST_LENGTH(constants); i++)
        are_constant &= has_numbers(optrace_tangent(constants[i]), NUMBERS(0, 0, 0));
    expect(are_constant, "its primal, a detached view and a result of inference do not");
    int64_t held = optrace_counter("held_bytes");
    for (int round = 0; round < 300; round++) {
        optrace_tensor next = optrace_neg(y);
        optrace_free(y);
        y = next;
        optrace_device_synchronize();
    }
    expect(has_numbers(optrace_tangent(y), NUMBERS(2, 40, 600)) &&
               optrace_counter("held_bytes") - held < 20L * 512,
           "a tangent goes when its primal does");
    optrace_make_dual(x, floats(NUMBERS(1, 2)));
    expect_error("shape_mismatch", "the tangent has the shape [2]", "a tangent must fit");
    optrace_exit(scope);
    optrace_tangent(y);
    expect_error("scope_order", "no dual scope", "a tangent needs its scope");
}

static void *overwrite(void *tensor)
{
    put(*(optrace_tensor *)tensor, 5);
    return NULL;
}

static void test_overwriting(void)
{
    for (int mode = 0; mode < 4; mode++) {
        optrace_tensor x = one_two_three(), buffer = floats(NUMBERS(1, 2, 3, 4, 5, 6));
        optrace_scope trace = mode == 1 ? optrace_enter_trace("step") : optrace_enter_null();
        optrace_scope scope = optrace_enter_grad(1, &x);
        int line = __LINE__ + 1;
        optrace_tensor y = optrace_mul(x, optrace_slice(buffer, 0, 0, 6, 2));
        optrace_fill(optrace_slice(buffer, 0, 1, 6, 2), 0);
        bool is_right = has_numbers(gradient_of(y), NUMBERS(1, 3, 5));
        optrace_scope inner = mode == 2   ? optrace_enter_inference(true)
                              : mode == 3 ? optrace_enter_no_grad()
                                          : optrace_enter_null();
        optrace_fill(optrace_narrow(optrace_detach(buffer), 0, 4, 1), 0);
        optrace_exit(inner);
        is_right &= !gradient_of(y).id && optrace_error() &&
                    names_place(optrace_error()->message, __FILE__, line) &&
                    names_place(optrace_error()->message, __FILE__, line + 6) &&
                    strstr(optrace_error()->message, "optrace_mul") &&
                    strstr(optrace_error()->message, "optrace_fill");
        expect(
            took_error("overwritten_saved_tensor") && is_right,
            "only a write to a saved tensor's own bytes is an error, which names both calls (%s)",
            (const char *[]){"eager", "traced", "inference", "no_grad"}[mode]);
        optrace_exit(scope);
        optrace_exit(trace);
    }
    optrace_tensor x = one_two_three(), w = one_two_three();
    optrace_scope scope = optrace_enter_grad(1, &x);
    optrace_tensor y = optrace_mul(x, w);
    optrace_scope waiver = optrace_enter_preserve_version(w);
    put(w, 4);
    optrace_exit(waiver);
    expect(has_numbers(gradient_of(y), NUMBERS(4, 4, 4)), "preserve_version waives the check");
    pthread_t thread;
    pthread_create(&thread, NULL, overwrite, &w);
    pthread_join(thread, NULL);
    expect(has_numbers(gradient_of(optrace_neg(x)), NUMBERS(-1, -1, -1)),
           "a tensor that the gradient does not need may be overwritten");
    gradient_of(y);
    expect_error("overwritten_saved_tensor", "optrace_write", "another thread's write counts");
    optrace_exit(scope);
}

static void test_refusals(void)
{
    optrace_tensor x = one_two_three(), y = optrace_empty_like(x), g = x;
    optrace_backward(x, NONE, &g);
    expect_error("scope_order", "no gradient scope", "backward needs a scope");
    optrace_enter_grad(1, TENSORS(optrace_empty(OPTRACE_I32, SHAPE(2))));
    expect_error("bad_dtype", "watched[0] is i32", "only floats are watched");
    optrace_enter_grad(1, TENSORS(optrace_expand(x, SHAPE(2, 3))));
    expect_error("bad_argument", "share memory", "an expanded view is not");
    optrace_scope scope = optrace_enter_grad(1, &x);
    optrace_backward(x, floats(NUMBERS(1, 2)), &g);
    expect(took_error("shape_mismatch") && !g.id,
           "a seed must fit, and the gradients are then null");
    optrace_backward(optrace_argmax(x, 0), NONE, &g);
    expect_error("bad_dtype", "the result is i64", "an integer has no gradient");
    optrace_backward(x, NONE, NULL);
    expect_error("bad_argument", "'gradients' is NULL", "the gradients need a place");

    optrace_kernel twice = optrace_define_portable_kernel(
        "twice(in f32 x, out f32 y)", "kernel void twice(global const float *x, global float *y)"
                                      "{ y[get_global_id(0)] = 2 * x[get_global_id(0)]; }");
    optrace_launch(twice, SHAPE(3), 2, TENSORS(x, y));
    expect(has_numbers(gradient_of(optrace_mul(x, optrace_detach(y))), NUMBERS(2, 4, 6)),
           "a kernel may run beside the gradient's path");
    gradient_of(optrace_mul(x, y));
    expect_error("no_derivative", "'twice'", "a kernel on that path is an error that names it");
    optrace_exit(scope);
    scope = optrace_enter_dual();
    optrace_launch(twice, SHAPE(3), 2, TENSORS(optrace_make_dual(x, x), y));
    expect_error("no_derivative", "'twice'", "in forward mode too");
    optrace_exit(scope);
    optrace_free_kernel(twice);
}

static void test_autocast(void)
{
    optrace_tensor x = upload(OPTRACE_F32, SHAPE(2, 2), (double[]){1, 2, 3, 4.001});
    optrace_tensor w = upload(OPTRACE_F32, SHAPE(2, 2), (double[]){1, 0, 0, 1});
    optrace_scope trace = optrace_enter_trace("autocast"), scope = optrace_enter_grad(1, &w);
    optrace_scope autocast = optrace_enter_autocast(true);
    optrace_tensor g = gradient_of(optrace_sum(optrace_matmul(x, w), 0));
    expect(has_numbers(g, NUMBERS(4, 4, 6, 6)),
           "under autocast, a gradient is that of the rounded product, in the watched dtype");
    optrace_exit(autocast);
    optrace_exit(scope);
    optrace_exit(trace);
}

static int packs, unpacks;

BODY(to_half)
{
    packs++;
    out[0].tensor = optrace_cast(in[0].tensor, OPTRACE_F16);
}

BODY(to_host)
{
    out[0].tensor = optrace_empty_host(OPTRACE_F32, SHAPE(optrace_numel(in[0].tensor)));
    optrace_copy(out[0].tensor, in[0].tensor);
}

BODY(from_host)
{
    out[0].tensor = optrace_empty(OPTRACE_F32, SHAPE(optrace_numel(in[0].tensor)));
    optrace_copy(out[0].tensor, in[0].tensor);
}

BODY(as_it_is)
{
    unpacks++;
    out[0] = in[0];
}

static void test_hooks(void)
{
    optrace_function pack = optrace_compile("to_half", to_half, 1, 1);
    optrace_function unpack = optrace_compile("as_it_is", as_it_is, 1, 1);
    optrace_function offload = optrace_compile("to_host", to_host, 1, 1);
    optrace_function fetch = optrace_compile("from_host", from_host, 1, 1);
    optrace_tensor x = one_two_three(), w = floats(NUMBERS(1, 2, 4.001));
    optrace_scope scope = optrace_enter_grad(1, &x);
    optrace_scope hooks = optrace_enter_saved_tensor_hooks(pack, unpack);
    optrace_tensor rounded = optrace_mul(x, w);
    optrace_scope inner = optrace_enter_saved_tensor_hooks(offload, fetch);
    optrace_tensor offloaded = optrace_mul(x, w);
    optrace_exit(inner);
    inner = optrace_enter_disable_saved_tensor_hooks("this part needs exact values");
    expect(has_numbers(gradient_of(optrace_mul(x, w)), NUMBERS(1, 2, 4.001)),
           "hooks can be disabled");
    optrace_enter_saved_tensor_hooks(pack, unpack);
    expect_error("scope_order", "needs exact values", "and are then refused, with the message");
    optrace_exit(inner);
    optrace_exit(hooks);
    optrace_free_function(pack), optrace_free_function(unpack);
    optrace_free_function(offload), optrace_free_function(fetch);
    put(w, 0);
    expect(has_numbers(gradient_of(rounded), NUMBERS(1, 2, 4)) && packs == 1 && unpacks == 1,
           "a hook keeps a saved tensor in f16");
    expect(has_numbers(gradient_of(offloaded), NUMBERS(1, 2, 4.001)), "or on the host");
    optrace_exit(scope);
}

BODY(to_bytes)
{
    out[0].tensor = optrace_cast(in[0].tensor, OPTRACE_I8);
}

static void test_hooks_at_higher_orders(void)
{
    optrace_function pack = optrace_compile("to_bytes", to_bytes, 1, 1);
    optrace_function unpack = optrace_compile("as_it_is", as_it_is, 1, 1);
    optrace_tensor x = one_two_three(), second[3];
    optrace_scope trace = optrace_enter_trace("hooks");
    optrace_scope hooks = optrace_enter_saved_tensor_hooks(pack, unpack);
    optrace_scope outer = optrace_enter_grad(1, &x), inner = optrace_enter_grad(1, &x);
    optrace_tensor first = gradient_of(cube(x));
    second[0] = gradient_of(first);
    optrace_exit(inner);
    second[1] = gradient_of(first);
    inner = optrace_enter_dual();
    second[2] = optrace_tangent(gradient_of(cube(optrace_make_dual(x, N(1)))));
    optrace_exit(inner);
    optrace_exit(outer);
    optrace_exit(hooks);
    for (int i = 0; i < LIST_LENGTH(second); i++)
        expect(has_numbers(second[i], NUMBERS(6, 12, 18)), "hooks hide nothing from %s",
               (const char *[]){"their own tape", "an outer tape", "a dual scope"}[i]);
    optrace_exit(trace);
    optrace_free_function(pack), optrace_free_function(unpack);
}

struct worker {
    optrace_tensor x;
    double factor;
    bool is_right;
};

static void *differentiate_often(void *argument)
{
    struct worker *worker = argument;
    double f = worker->factor;
    for (int round = 0; round < 20; round++) {
        optrace_scope trace = optrace_enter_trace("worker"),
                      scope = optrace_enter_grad(1, &worker->x);
        optrace_tensor g = gradient_of(optrace_mul(optrace_square(worker->x), N(f)));
        worker->is_right &= has_numbers(g, NUMBERS(2 * f, 4 * f, 6 * f));
        optrace_exit(scope);
        optrace_exit(trace);
    }
    return NULL;
}

static void test_threads(void)
{
    optrace_tensor x = one_two_three();
    struct worker workers[] = {{x, 2, true}, {x, 5, true}};
    pthread_t threads[2];
    optrace_scope scope = optrace_enter_grad(1, &x), paused = optrace_enter_no_grad();
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, differentiate_often, &workers[i]);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    optrace_exit(paused);
    optrace_exit(scope);
    expect(workers[0].is_right && workers[1].is_right, "each thread has levels of its own");
}

int main(void)
{
    start_on_device();
    void (*const tests[])(void) = {test_results,  test_traces,
                                   test_pauses,   test_higher_orders,
                                   test_duals,    test_overwriting,
                                   test_refusals, test_autocast,
                                   test_hooks,    test_hooks_at_higher_orders,
                                   test_threads};
    for (int i = 0; i < LIST_LENGTH(tests); i++) {
        optrace_scope arena = optrace_enter_arena();
        tests[i]();
        optrace_exit(arena);
    }
    return tap_done();
}
