/* Callbacks that queue work of their own on the driver's stream. */
#include "conformance/hold.h"
#include "conformance/support.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#ifdef HAVE_OPENCL
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#endif

static int copy_on_cuda(const optrace_invocation *call, size_t bytes)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int (*copy)(void *to, void *from, size_t bytes, void *stream);
    *(void **)&copy = dlsym(driver, "cuMemcpyDtoDAsync_v2");
    int result = copy(call->arguments[0].data, call->arguments[1].data, bytes, call->stream);
    dlclose(driver);
    return result;
}

static int copy_floats(const optrace_invocation *call)
{
    const optrace_argument *to = &call->arguments[0];
    size_t bytes = (size_t)to->numel * sizeof(float);
    ++*(int *)call->user;
#ifdef HAVE_OPENCL
    const optrace_argument *from = &call->arguments[1];
    if (strcmp(call->backend, "opencl") == 0)
        return clEnqueueCopyBuffer(call->stream, from->data, to->data, from->offset * sizeof(float),
                                   to->offset * sizeof(float), bytes, 0, NULL, NULL);
#endif
    return copy_on_cuda(call, bytes);
}

static int call_count;
static optrace_kernel native_copy;

static void copy(optrace_tensor to, optrace_tensor from)
{
    optrace_launch(native_copy, 0, NULL, 2, (optrace_tensor[]){to, from});
}

static void test_replay(void)
{
    float numbers[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        numbers[i] = (float)i;
    optrace_tensor from = vector(0), to = vector(0);
    optrace_write(from, numbers, sizeof numbers);
    struct counts before = counts_now();
    for (int i = 0; i < LENGTH; i++) {
        optrace_scope trace = optrace_enter_trace("reverse");
        copy(optrace_narrow(to, 0, i, 1), optrace_narrow(from, 0, LENGTH - 1 - i, 1));
        optrace_exit(trace);
    }
    bool ok = optrace_read(to, numbers, sizeof numbers) == OPTRACE_OK;
    for (int i = 0; i < LENGTH; i++)
        ok &= numbers[i] == (float)(LENGTH - 1 - i);
    expect(ok && call_count == LENGTH && counts_since(before).hits == LENGTH - 1,
           "each replay calls back, with that run's offsets");
}

static void test_order(bool waits)
{
    optrace_stream first = optrace_new_stream(), second = optrace_new_stream();
    optrace_tensor a = vector(1), b = vector(2);
    optrace_device_synchronize();
    struct counts before = counts_now();
    struct backend_gate *gate = hold(first);
    put_on(first, a, 3);
    if (waits)
        optrace_wait_stream(second, first);
    optrace_scope on_second = optrace_enter_stream(second);
    copy(b, a);
    optrace_exit(on_second);
    bool is_held = !optrace_stream_query(second);
    if (waits)
        optrace_wait_stream(CURRENT, second);
    let_go(gate);
    expect(is_held && holds(b, 3) && counts_since(before).races == (waits ? 0 : 2),
           waits ? "its work follows a wait, and a wait follows its work"
                 : "races on either side of it are repaired");
}

static int describe(const optrace_invocation *call)
{
    const optrace_argument *t = &call->arguments[0], *none = &call->arguments[1];
    snprintf(call->user, 100, "%d: dtype %d, %d x %d by %d and %d; %d x %d; %g %d", call->count,
             (int)t->dtype, (int)t->shape[0], (int)t->shape[1], (int)t->strides[0],
             (int)t->strides[1], (int)none->numel, (int)none->shape[1], call->arguments[2].real,
             (int)call->arguments[3].integer);
    return 0;
}

static void test_arguments(void)
{
    char seen[100] = "";
    optrace_kernel call =
        optrace_define_native_call("look(in t[_, _], out none, f32 x, i32 n)", describe, seen);
    optrace_tensor t = optrace_empty(OPTRACE_I64, SHAPE(3, 5));
    optrace_scope trace = optrace_enter_trace("look");
    optrace_launch(call, 0, NULL, 4,
                   (optrace_tensor[]){optrace_transpose(t, 0, 1), optrace_narrow(t, 0, 0, 0),
                                      optrace_scalar_int(7), optrace_scalar_int(-9)});
    optrace_exit(trace);
    if (!expect(strcmp(seen, "4: dtype 4, 5 x 3 by 1 and 5; 0 x 5; 7 -9") == 0,
                "a call with no result runs, and sees its arguments"))
        tap_note("%s", seen);
    optrace_free_kernel(call);
}

static int count_call(const optrace_invocation *call)
{
    return ++*(int *)call->user == 5;
}

static void launch_bare(const optrace_value *in, optrace_value *out, const void *kernel)
{
    (void)in, (void)out;
    optrace_launch(*(const optrace_kernel *)kernel, 0, NULL, 0, NULL);
}

static void test_no_arguments(void)
{
    for (int on_host = 0; on_host < 2; on_host++) {
        int calls = 0;
        optrace_kernel call = on_host ? optrace_define_host_function("bare()", count_call, &calls)
                                      : optrace_define_native_call("bare()", count_call, &calls);
        optrace_function f = optrace_compile("bare", launch_bare, 0, 0);
        optrace_set_skip_body(f, true);
        for (int i = 0; i < 4; i++)
            optrace_call(f, NULL, NULL, &call, sizeof call);
        optrace_stream_synchronize(CURRENT);
        expect(calls == 4, "a %s needs no arguments", on_host ? "host function" : "native call");
        launch_bare(NULL, NULL, &call);
        optrace_stream_synchronize(CURRENT);
        expect_error("callback_failed", "'bare'", "and can still fail");
        optrace_free_function(f);
        optrace_free_kernel(call);
    }
}

static int call_the_library(const optrace_invocation *call)
{
    optrace_device_synchronize();
    snprintf(call->reason, call->reason_bytes, "%s", optrace_error()->kind);
    return -5;
}

static void test_failure(void)
{
    optrace_kernel call = optrace_define_native_call("broken(inout t)", call_the_library, NULL);
    optrace_tensor t = vector(6);
    optrace_launch(call, 0, NULL, 1, &t);
    expect_error("callback_failed", "'broken' gave -5: call_in_callback",
                 "a callback cannot call the library, and its failure is an error");
    holds(t, 6);
    expect_error("callback_failed", "", "what it was to write cannot be read");
    optrace_fill(t, 7);
    expect(holds(t, 7), "the library works afterwards");
    optrace_free_kernel(call);
}

static int ask_for_error(const optrace_invocation *call)
{
    (void)call;
    return !optrace_error();
}

static void count_and_meddle(const optrace_race *race, void *calls)
{
    (void)race;
    *(int *)calls += optrace_counter("races") > 0 && optrace_device_synchronize() != OPTRACE_OK;
}

/* These calls work while an error is set, so they get further than the others. */
static void test_questions_in_callbacks(void)
{
    optrace_kernel call = optrace_define_native_call("ask(inout t)", ask_for_error, NULL);
    optrace_tensor t = vector(6);
    optrace_tensor column = optrace_slice(t, 0, 0, LENGTH, 2); /* it is copied there and back */
    int64_t launches = optrace_counter("kernel_launches");
    optrace_launch(call, 0, NULL, 1, &column);
    expect(optrace_counter("kernel_launches") - launches == 2 && holds(t, 6),
           "a callback that asks for the error leaves its launch whole");
    optrace_free_kernel(call);

    int calls = 0;
    optrace_set_race_handler(count_and_meddle, &calls);
    put_on(optrace_new_stream(), t, 7);
    launches = optrace_counter("kernel_launches");
    optrace_copy(t, optrace_scalar(8));
    optrace_set_race_handler(ignore_race, NULL);
    expect(calls == 1 && optrace_counter("kernel_launches") - launches == 1 && holds(t, 8),
           "a race handler that reads a counter does not run the call again");
}

static __attribute__((noinline)) void refuse_in_a_library(void)
{
    optrace_scope site = optrace_enter_call_site(__builtin_return_address(0));
    optrace_set_error("shape_mismatch", "solve: it is not square");
    optrace_exit(site);
}

static void test_library_errors(void)
{
    refuse_in_a_library();
    tap_ok(optrace_error() && names_place(optrace_error()->message, __FILE__, __LINE__ - 1) &&
               optrace_error()->status == OPTRACE_ERROR_SHAPE,
           "another library's error names its caller");
    expect_error("shape_mismatch", "solve: it is not square (at", "it has its kind and message");
    optrace_set_error("no such kind", "");
    expect_error("bad_argument", "no such kind", "a kind must be known");
}

int main(void)
{
    start_on_device();
    optrace_set_race_handler(ignore_race, NULL);
    optrace_scope arena = optrace_enter_arena();
    native_copy =
        optrace_define_native_call("copy(out f32 to, in f32 from)", copy_floats, &call_count);
    test_replay();
    test_order(true);
    test_order(false);
    test_arguments();
    test_no_arguments();
    test_failure();
    test_questions_in_callbacks();
    test_library_errors();
    optrace_free_kernel(native_copy);
    optrace_exit(arena);
    return tap_done();
}
