/* What only OpenCL's objects have: reference counts, sub-buffers, flags, queues out of order. */
#define CL_TARGET_OPENCL_VERSION 120
#include "interop/driver.h"

#include <optrace_opencl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static cl_context context;
static cl_device_id device;

#define REFERENCES(kind, what, object)                                                        \
    (clGet##kind##Info(object, what##_REFERENCE_COUNT, sizeof references, &references, NULL), \
     references)
static cl_uint references;

static void CL_CALLBACK note_destruction(cl_mem buffer, void *is_gone)
{
    (void)buffer;
    *(atomic_bool *)is_gone = true;
}

/* A driver drops the references of finished commands on a thread of its own. */
static bool comes_true(atomic_bool *flag)
{
    for (int i = 0; i < 5000 && !*flag; i++)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    return *flag;
}

static void test_references(void)
{
    cl_mem buffer = driver->buffer_new(VECTOR_BYTES);
    optrace_tensor first = wrap_vector(buffer, 0), second = wrap_vector(buffer, 0);
    optrace_tensor view = optrace_narrow(first, 0, 0, LENGTH);
    optrace_free(first);
    optrace_free(second);
    expect(REFERENCES(MemObject, CL_MEM, buffer) == 2,
           "a buffer is retained once, while a view lives");
    optrace_free(view);
    expect(REFERENCES(MemObject, CL_MEM, buffer) == 1, "and released with the last");

    static atomic_bool is_gone;
    clSetMemObjectDestructorCallback(buffer, note_destruction, &is_gone);
    first = wrap_vector(buffer, 0);
    clReleaseMemObject(buffer);
    put(first, 1);
    expect(holds(first, 1) && !is_gone, "the program may release its own reference at once");
    optrace_free(first);
    /* On Mesa an event holds its command's buffers, and a stream holds its latest event. */
    holds(vector(1), 1);
    expect(comes_true(&is_gone), "the buffer then ends with the tensor");

    cl_event native = clCreateUserEvent(context, NULL);
    optrace_event event = optrace_opencl_wrap_event(native);
    bool was_retained = REFERENCES(Event, CL_EVENT, native) == 2;
    bool was_pending = !optrace_event_query(event);
    clSetUserEventStatus(native, CL_COMPLETE);
    optrace_event_synchronize(event);
    optrace_free_event(event);
    expect(was_retained && was_pending && REFERENCES(Event, CL_EVENT, native) == 1,
           "a user event is retained until its wrapper is freed");
    clReleaseEvent(native);
}

/* Events may hold references to their queue, so only the change over many rounds tells. */
static void test_queue_references(void)
{
    cl_command_queue queue = driver->queue_new();
    cl_uint most = 0;
    for (int round = 0; round < 100; round++) {
        optrace_free_stream(optrace_opencl_wrap_queue(queue));
        optrace_device_synchronize();
        most = REFERENCES(CommandQueue, CL_QUEUE, queue) > most ? references : most;
    }
    expect(most < 10, "a queue is released each time that its stream is freed");
    optrace_stream stream = optrace_opencl_wrap_queue(queue);
    clReleaseCommandQueue(queue);
    optrace_scope scope = optrace_enter_stream(stream);
    expect(holds(vector(1), 1), "and is retained until then");
    optrace_exit(scope);
    optrace_free_stream(stream);
}

static cl_mem part_of(cl_mem whole, size_t origin, size_t bytes)
{
    return clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION,
                             &(cl_buffer_region){origin, bytes}, NULL);
}

static void test_sub_buffers(void)
{
    cl_uint bits = 0;
    clGetDeviceInfo(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN, sizeof bits, &bits, NULL);
    size_t step = bits / 8 > VECTOR_BYTES ? bits / 8 : VECTOR_BYTES;
    cl_mem whole = driver->buffer_new(3 * step);
    cl_mem low = part_of(whole, 0, 2 * step), high = part_of(whole, step, 2 * step);
    cl_command_queue queue = driver->queue_new();
    optrace_stream side = optrace_opencl_wrap_queue(queue);
    optrace_tensor low_end = wrap_vector(low, step), high_start = wrap_vector(high, 0);
    struct counts before = counts_now();
    delay_queue(queue);
    put_on(side, low_end, 1);
    put(wrap_vector(high, step), 2);
    expect(counts_since(before).races == 0, "sub-buffers that overlap do not race elsewhere");
    expect(holds(high_start, 1) && counts_since(before).races == 1, "but do where they overlap");
    expect(stretch_holds(queue, (struct stretch){whole, 2 * step}, 2), "each has its own origin");
    wrap_vector(low, 2 * step - 4);
    expect_error("bad_byte_count", "needs", "and its own end");
    optrace_opencl_buffer(high_start, OPTRACE_ACCESS_READ, NULL);
    expect_error("bad_argument", "'offset' is NULL", "an offset cannot be ignored by mistake");
    end_delays();
    for (int i = 0; i < 3; i++)
        clReleaseMemObject((cl_mem[]){low, high, whole}[i]);
    clReleaseCommandQueue(queue);
}

enum use { ADD, FILL, UPDATE, READ, WRITE, READ_STRIDED, WRITE_STRIDED, USES };

static void use_tensor(optrace_tensor t, enum use use)
{
    float host[LENGTH] = {0};
    optrace_tensor strided = optrace_select(optrace_reshape(t, SHAPE(LENGTH / 2, 2)), 1, 0);
    if (use == ADD)
        optrace_keep(optrace_add(t, optrace_scalar(1)));
    else if (use == FILL)
        optrace_fill(t, 1);
    else if (use == UPDATE)
        optrace_copy(t, optrace_add(t, optrace_scalar(1)));
    else if (use == READ || use == READ_STRIDED)
        optrace_read(use == READ ? t : strided, host, sizeof host / (use == READ ? 1 : 2));
    else
        optrace_write(use == WRITE ? t : strided, host, sizeof host / (use == WRITE ? 1 : 2));
}

/* Gives a bit for each use that is refused. */
static unsigned refused_uses(cl_mem buffer, bool traced)
{
    unsigned refused = 0;
    for (enum use use = 0; use < USES; use++) {
        optrace_scope arena = optrace_enter_arena();
        optrace_tensor t = wrap_vector(buffer, 0);
        optrace_scope scope = traced ? optrace_enter_trace("use") : optrace_enter_arena();
        use_tensor(t, use);
        optrace_exit(scope);
        if (optrace_error())
            refused |= optrace_error()->status == OPTRACE_ERROR_ARGUMENT ? 1U << use : ~0U;
        optrace_clear_error();
        optrace_exit(arena);
    }
    return refused;
}

static void test_flags(void)
{
    static const struct {
        const char *name;
        cl_mem_flags flag;
        unsigned refused;
    } cases[] = {{"READ_WRITE", CL_MEM_READ_WRITE, 0},
                 {"READ_ONLY", CL_MEM_READ_ONLY, 1 << FILL | 1 << UPDATE | 1 << WRITE_STRIDED},
                 {"WRITE_ONLY", CL_MEM_WRITE_ONLY, 1 << ADD | 1 << UPDATE | 1 << READ_STRIDED},
                 {"HOST_READ_ONLY", CL_MEM_HOST_READ_ONLY, 1 << WRITE},
                 {"HOST_WRITE_ONLY", CL_MEM_HOST_WRITE_ONLY, 1 << READ},
                 {"HOST_NO_ACCESS", CL_MEM_HOST_NO_ACCESS, 1 << READ | 1 << WRITE}};
    float zeros[LENGTH] = {0};
    for (int i = 0; i < LIST_LENGTH(cases); i++) {
        cl_mem whole = driver->buffer_new(VECTOR_BYTES);
        cl_mem buffers[] = {clCreateBuffer(context, cases[i].flag | CL_MEM_COPY_HOST_PTR,
                                           sizeof zeros, zeros, NULL),
                            clCreateSubBuffer(whole, cases[i].flag, CL_BUFFER_CREATE_TYPE_REGION,
                                              &(cl_buffer_region){0, VECTOR_BYTES}, NULL)};
        bool is_right = true;
        for (int k = 0; k < 2 * LIST_LENGTH(buffers); k++)
            is_right &= refused_uses(buffers[k / 2], k % 2) == cases[i].refused;
        expect(is_right, "a buffer or sub-buffer that is %s allows what OpenCL does, and no more",
               cases[i].name);
        optrace_device_synchronize();
        for (int k = 0; k < 3; k++)
            clReleaseMemObject((cl_mem[]){buffers[0], buffers[1], whole}[k]);
    }
}

static void test_read_only(void)
{
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_ONLY, VECTOR_BYTES, NULL, NULL);
    optrace_tensor x = wrap_vector(buffer, 0);
    clReleaseMemObject(buffer);
    put(x, 1);
    expect(holds(optrace_add(x, optrace_scalar(1)), 2),
           "the host fills a read-only buffer for ops");
    optrace_fill(x, 5);
    expect_error("not_writable", "read-only", "a kernel may not");

    cl_mem image = clCreateImage(
        context, CL_MEM_READ_WRITE, &(cl_image_format){CL_RGBA, CL_FLOAT},
        &(cl_image_desc){.image_type = CL_MEM_OBJECT_IMAGE1D, .image_width = LENGTH}, NULL, NULL);
    if (!image) {
        tap_skip("the device has no images");
        return;
    }
    wrap_vector(image, 0);
    expect_error("bad_argument", "image", "an image is no buffer");
    clReleaseMemObject(image);
}

/* The gate is in one command's wait list alone, so nothing else waits for it unasked. */
static void fill_later(cl_command_queue queue, cl_mem buffer, float value, cl_command_queue timer)
{
    delay_queue(timer);
    cl_event gate = driver->record(timer);
    clFlush(timer);
    clEnqueueFillBuffer(queue, buffer, &value, sizeof value, 0, VECTOR_BYTES, 1, &gate, NULL);
    clReleaseEvent(gate);
}

static void test_out_of_order(void)
{
    cl_command_queue queue =
        clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    if (!queue) {
        tap_skip("the device has no out-of-order queues");
        return;
    }
    cl_command_queue timer = driver->queue_new();
    cl_mem buffer = driver->buffer_new(VECTOR_BYTES);
    optrace_scope scope = optrace_enter_stream(optrace_opencl_wrap_queue(queue));
    optrace_tensor x = wrap_vector(buffer, 0);
    put(x, 0);
    fill_later(queue, buffer, 1, timer);
    expect(holds(x, 1), "on an out-of-order queue our command comes after the program's");

    delay_queue(timer);
    cl_event gate = driver->record(timer);
    optrace_scope trace = optrace_enter_trace("ordered");
    optrace_wait_event(optrace_opencl_wrap_event(gate), CURRENT);
    put(x, 2);
    put(x, 3);
    optrace_exit(trace);
    expect(stretch_holds(queue, (struct stretch){buffer, 0}, 3),
           "ours keep their order, and the program's next comes after them");

    fill_later(queue, buffer, 4, timer);
    optrace_stream_synchronize(CURRENT);
    expect(stretch_holds(queue, (struct stretch){buffer, 0}, 4), "a synchronize waits for all");
    optrace_exit(scope);
    end_delays();
    clReleaseEvent(gate);
    clReleaseMemObject(buffer);
    clReleaseCommandQueue(queue);
    clReleaseCommandQueue(timer);
}

static void test_context_of_two(void)
{
    cl_platform_id platform;
    cl_device_id devices[2];
    cl_uint count = 0;
    clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), (void *)&platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 2, devices, &count);
    cl_context both = count < 2 ? NULL : clCreateContext(NULL, 2, devices, NULL, NULL, NULL);
    if (!both) {
        tap_skip("the platform has one device");
        return;
    }
    cl_mem buffer = clCreateBuffer(both, CL_MEM_READ_WRITE, VECTOR_BYTES, NULL, NULL);
    optrace_stream streams[2];
    optrace_tensor views[2];
    bool is_placed = true;
    for (int i = 0; i < 2; i++) {
        cl_command_queue queue = clCreateCommandQueue(both, devices[i], 0, NULL);
        streams[i] = optrace_opencl_wrap_queue(queue);
        clReleaseCommandQueue(queue);
        optrace_scope scope = optrace_enter_stream(streams[i]);
        views[i] = wrap_vector(buffer, 0);
        is_placed &= views[i].id && !strcmp(optrace_device_of(views[i]), optrace_current_device());
        optrace_exit(scope);
    }
    expect(is_placed, "a buffer is wrapped for each device of its context in turn");
    struct counts before = counts_now();
    put_on(streams[0], views[0], 3);
    expect(holds_on(streams[1], views[1], 3) && counts_since(before).races == 1,
           "and the two tensors race");
    optrace_scope trace = optrace_enter_trace("both");
    put_on(streams[0], views[0], 4);
    put_on(streams[1], views[1], 5);
    optrace_exit(trace);
    expect_error("overlapping_wraps", "device", "one trace cannot write through both");
    clReleaseMemObject(buffer);
    clReleaseContext(both);
}

int main(void)
{
    setenv("POCL_DEVICES", "pthread pthread", 0);
    start_with_driver();
    if (driver != &opencl_driver) {
        optrace_opencl_context();
        expect_error("bad_argument", "no opencl device", "another back end has no OpenCL context");
        return tap_done();
    }
    context = driver->use_context(true);
    clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof(cl_device_id), (void *)&device, NULL);
    optrace_scope scope = optrace_enter_device(optrace_opencl_wrap_context(context, device));
    expect(optrace_opencl_context() == context, "a wrapped context comes out as it went in");
    clReleaseContext(context);
    optrace_scope arena = optrace_enter_arena();
    test_references();
    test_queue_references();
    test_sub_buffers();
    test_read_only();
    test_flags();
    test_out_of_order();
    test_context_of_two();
    optrace_opencl_wrap_queue(NULL);
    expect_error("bad_argument", "NULL", "a null queue is refused");
    optrace_exit(arena);
    optrace_exit(scope);
    return tap_done();
}
