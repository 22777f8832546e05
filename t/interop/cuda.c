/* What only CUDA's objects have: default streams, kinds of memory, and a second GPU's context. */
#include "interop/cuda_call.h"
#include "interop/driver.h"

#include <optrace_cuda.h>
#include <stdlib.h>

static void test_default_stream(void)
{
    void *buffer = driver->buffer_new(VECTOR_BYTES);
    CUstream blocking = NULL;
    CALL(cuStreamCreateWithPriority, &blocking, CU_STREAM_DEFAULT, 0);
    optrace_stream legacy = optrace_cuda_wrap_stream(NULL);
    expect(optrace_stream_equal(legacy, optrace_cuda_wrap_stream(CU_STREAM_LEGACY)),
           "the null stream is the legacy default stream");
    optrace_tensor x = wrap_vector(buffer, 0);
    delay_queue(blocking);
    driver->put(blocking, (struct stretch){buffer, 0}, 1);
    expect(holds_on(legacy, x, 1), "and still takes turns with blocking streams");
    end_delays();
    optrace_cuda_wrap_stream(CU_STREAM_PER_THREAD);
    expect_error("bad_argument", "per-thread", "the per-thread default stream is refused");
}

static void test_kinds_of_memory(void)
{
    static float pageable[LENGTH];
    float *pinned = NULL;
    CALL(cuMemHostAlloc, (void **)&pinned, VECTOR_BYTES, CU_MEMHOSTALLOC_DEVICEMAP);
    wrap_vector(pageable, 0);
    expect_error("bad_argument", "no address of CUDA device memory", "a host pointer is refused");
    wrap_vector(pinned, 0);
    expect_error("bad_argument", "no address of CUDA device memory", "even a pinned one");
    void *buffer = driver->buffer_new((size_t)2 * VECTOR_BYTES);
    optrace_wrap_host(buffer, OPTRACE_F32, SHAPE(LENGTH));
    expect_error("bad_argument", "device memory", "and a device pointer is no host memory");

    optrace_tensor on_host = optrace_wrap_host(pinned, OPTRACE_F32, SHAPE(LENGTH));
    optrace_tensor odd = wrap_vector(buffer, sizeof(float));
    put(on_host, 2);
    optrace_copy(odd, optrace_add(on_host, on_host));
    expect(
        holds(optrace_add(odd, odd), 8),
        "kernels reach the program's pinned memory, and a pointer that is not aligned to 16 bytes");
}

static void test_second_gpu(void)
{
    if (optrace_device_count("cuda") < 2) {
        tap_skip("there is one GPU");
        return;
    }
    CUcontext context = NULL;
    CALL(cuDevicePrimaryCtxRetain, &context, 1);
    CALL(cuCtxPushCurrent, context);
    void *buffer = driver->buffer_new(VECTOR_BYTES), *queue = driver->queue_new();
    CALL(cuCtxPopCurrent, &context);
    optrace_tensor x = wrap_vector(buffer, 0);
    put_on(optrace_cuda_wrap_stream(queue), x, 1);
    optrace_device_synchronize();
    expect(holds(x, 1) && strcmp(optrace_device_of(x), "cuda:1") == 0,
           "objects of another GPU's primary context are that device's");
}

int main(void)
{
    setenv("STANDIN_CUDA_DEVICES", "2", 1);
    start_with_driver();
    if (driver != &cuda_driver) {
        optrace_cuda_stream(CURRENT);
        expect_error("bad_argument", "no cuda device", "another back end has no CUDA stream");
        return tap_done();
    }
    driver->use_context(false);
    optrace_scope arena = optrace_enter_arena();
    test_default_stream();
    test_kinds_of_memory();
    test_second_gpu();
    optrace_exit(arena);
    return tap_done();
}
