/* A scenario for each way in which OpenCL orders two commands. */
#include "rig.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>

static cl_command_queue new_loose_queue(void)
{
    return new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
}

static void in_order(bool right)
{
    first = right ? first : new_loose_queue();
    produce(first);
    consume(first, NULL);
}

static void wait_list(bool right)
{
    cl_event produced = produce(first);
    consume(second, right ? produced : NULL);
}

static void out_of_order_wait_list(bool right)
{
    second = first = new_loose_queue();
    wait_list(right);
}

static void marker(bool right)
{
    cl_event marked = NULL;
    if (!right)
        MUST(clEnqueueMarkerWithWaitList(first, 0, NULL, &marked));
    produce(first);
    if (right)
        MUST(clEnqueueMarkerWithWaitList(first, 0, NULL, &marked));
    MUST(clFlush(first));
    consume(second, marked);
}

static void out_of_order_marker(bool right)
{
    first = new_loose_queue();
    marker(right);
}

static void old_marker(bool right)
{
    cl_event marked = NULL;
    produce(first);
    MUST(clEnqueueMarker(right ? first : second, &marked));
    MUST(clFlush(first));
    consume(second, marked);
}

/* A marker does not hold back what follows it. */
static void barrier(bool right)
{
    first = new_loose_queue();
    produce(first);
    MUST(right ? clEnqueueBarrierWithWaitList(first, ALONE)
               : clEnqueueMarkerWithWaitList(first, ALONE));
    consume(first, NULL);
}

static void old_barrier(bool right)
{
    first = new_loose_queue();
    produce(first);
    MUST(clEnqueueBarrier(right ? first : second));
    consume(first, NULL);
}

/* A barrier with a list waits for that list alone. */
static void barrier_with_list(bool right)
{
    cl_event events[2];
    first = new_loose_queue();
    MUST(clEnqueueMarkerWithWaitList(first, 0, NULL, &events[0]));
    events[1] = produce(first);
    MUST(clEnqueueBarrierWithWaitList(first, 1, &events[right], NULL));
    consume(first, NULL);
}

static void third_queue(bool right)
{
    cl_command_queue third = new_queue(0);
    cl_event produced = produce(first), passed = NULL;
    MUST(clEnqueueMarkerWithWaitList(third, right, right ? &produced : NULL, &passed));
    MUST(clFlush(third));
    consume(second, passed);
}

/* The command that is enqueued first runs last. */
static void user_event(bool right)
{
    cl_event gate = clCreateUserEvent(context, NULL);
    consume(second, gate);
    produce(first);
    if (right)
        MUST(clFinish(first));
    MUST(clSetUserEventStatus(gate, CL_COMPLETE));
}

static void blocking_write(bool right)
{
    MUST(clEnqueueWriteBuffer(first, buffer, right, 0, BYTES, host[1], ALONE));
    consume(second, NULL);
}

/* In an out-of-order queue, a blocking call waits for nothing but itself. */
static void blocking_read(bool right)
{
    first = right ? first : new_loose_queue();
    produce(first);
    MUST(clEnqueueReadBuffer(first, new_buffer(0), CL_TRUE, 0, BYTES, host[1], ALONE));
    consume(second, NULL);
}

static void finish(bool right)
{
    produce(first);
    MUST(clFinish(right ? first : second));
    consume(second, NULL);
}

static void out_of_order_finish(bool right)
{
    first = new_loose_queue();
    finish(right);
}

static void wait_for_events(bool right)
{
    cl_event events[2];
    MUST(clEnqueueMarkerWithWaitList(first, 0, NULL, &events[0]));
    events[1] = produce(first);
    MUST(clWaitForEvents(1, &events[right]));
    consume(second, NULL);
}

static void poll_until_complete(cl_event event)
{
    for (cl_int status = CL_QUEUED; status > CL_COMPLETE; sched_yield())
        MUST(
            clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
}

static void polling(bool right)
{
    cl_event events[2];
    MUST(clEnqueueMarkerWithWaitList(first, 0, NULL, &events[0]));
    events[1] = produce(first);
    poll_until_complete(events[right]);
    consume(second, NULL);
}

static void profiling(bool right)
{
    first = new_queue(CL_QUEUE_PROFILING_ENABLE);
    cl_event produced = produce(first);
    cl_ulong end = 0;
    while (right &&
           clGetEventProfilingInfo(produced, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL))
        sched_yield();
    consume(second, NULL);
}

static sem_t called;

static void CL_CALLBACK post(cl_event event, cl_int status, void *user)
{
    (void)event, (void)status, (void)user;
    sem_post(&called);
}

static void callback(bool right)
{
    cl_event events[2];
    sem_init(&called, 0, 0);
    MUST(clEnqueueMarkerWithWaitList(first, 0, NULL, &events[0]));
    events[1] = produce(first);
    MUST(clSetEventCallback(events[right], CL_COMPLETE, post, NULL));
    MUST(clReleaseEvent(events[right]));
    sem_wait(&called);
    consume(second, NULL);
}

static void CL_CALLBACK open_gate(cl_event event, cl_int status, void *gate)
{
    (void)event, (void)status;
    MUST(clSetUserEventStatus(gate, CL_COMPLETE));
}

static void callback_sets_user_event(bool right)
{
    cl_event events[2], gate = clCreateUserEvent(context, NULL);
    MUST(clEnqueueMarkerWithWaitList(first, 0, NULL, &events[0]));
    events[1] = produce(first);
    consume(second, gate);
    MUST(clSetEventCallback(events[right], CL_COMPLETE, open_gate, gate));
    MUST(clFinish(second));
}

static void CL_CALLBACK post_when_gone(cl_mem object, void *user)
{
    (void)object, (void)user;
    sem_post(&called);
}

/* A buffer is destroyed only after its commands, which frees their host memory for others. */
static void destructor(bool right)
{
    cl_mem staging = new_buffer(0);
    sem_init(&called, 0, 0);
    MUST(clEnqueueWriteBuffer(first, staging, CL_FALSE, 0, BYTES, host[0], ALONE));
    MUST(clFlush(first));
    if (right)
        MUST(clSetMemObjectDestructorCallback(staging, post_when_gone, NULL));
    MUST(clReleaseMemObject(staging));
    if (right)
        sem_wait(&called);
    consume(second, NULL);
}

static void CL_CALLBACK post_when_closed(cl_context closed, void *user)
{
    (void)closed, (void)user;
    sem_post(&called);
}

static void context_destructor(bool right)
{
    cl_context own = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(own, device, 0, NULL);
    cl_mem staging = clCreateBuffer(own, 0, BYTES, NULL, NULL);
    char version[256] = "";
    MUST(clGetDeviceInfo(device, CL_DEVICE_VERSION, sizeof version, version, NULL));
    need(strstr(version, "OpenCL 3.") != NULL);
    sem_init(&called, 0, 0);
    MUST(clEnqueueWriteBuffer(queue, staging, CL_FALSE, 0, BYTES, host[0], ALONE));
    if (right)
        MUST(clSetContextDestructorCallback(own, post_when_closed, NULL));
    MUST(clEnqueueWriteBuffer(queue, staging, CL_FALSE, 0, BYTES, host[0], ALONE));
    MUST(clReleaseMemObject(staging));
    MUST(clReleaseCommandQueue(queue));
    MUST(clReleaseContext(own));
    if (right)
        sem_wait(&called);
    consume(second, NULL);
}

static void *produce_on_thread(void *finishes)
{
    produce(first);
    if (*(bool *)finishes)
        MUST(clFinish(first));
    return NULL;
}

static void threads(bool right)
{
    pthread_t thread;
    need(pthread_create(&thread, NULL, produce_on_thread, &right) == 0);
    pthread_join(thread, NULL);
    consume(second, NULL);
}

static void *use_own_part(void *start)
{
    size_t offset = (size_t)((char *)start - host[0]);
    cl_command_queue own = new_queue(0);
    for (int i = 0; i < 300; i++) {
        cl_event filled = NULL;
        MUST(clEnqueueFillBuffer(first, buffer, "x", 1, offset, 64, 0, NULL, &filled));
        MUST(clFlush(first));
        MUST(clEnqueueReadBuffer(own, buffer, CL_TRUE, offset, 64, start, 1, &filled, NULL));
        MUST(clReleaseEvent(filled));
    }
    return NULL;
}

static void busy_threads(bool right)
{
    pthread_t workers[4];
    if (!right)
        produce(second);
    for (size_t i = 0; i < 4; i++)
        need(pthread_create(&workers[i], NULL, use_own_part, host[0] + 64 * i) == 0);
    for (size_t i = 0; i < 4; i++)
        pthread_join(workers[i], NULL);
}

/* Drivers give the addresses of released events, buffers and queues out again. */
static void reused_handles(bool right)
{
    for (int i = 0; i < 50; i++) {
        cl_event produced = produce(first);
        cl_event consumed = consume(second, right || i < 49 ? produced : NULL);
        MUST(clWaitForEvents(1, &consumed));
        MUST(clReleaseEvent(produced));
        MUST(clReleaseEvent(consumed));
        MUST(clReleaseMemObject(buffer));
        MUST(clFinish(first));
        MUST(clReleaseCommandQueue(first));
        buffer = new_buffer(0);
        first = new_queue(0);
    }
}

static void released_queue(bool right)
{
    cl_event produced = produce(first);
    MUST(clReleaseCommandQueue(first));
    first = new_queue(0);
    consume(first, right ? produced : NULL);
    MUST(clWaitForEvents(1, &produced));
}

static void crowd(bool right)
{
    first = new_loose_queue();
    for (size_t i = 0; i < 1200; i++)
        MUST(clEnqueueFillBuffer(first, buffer, "x", 1, !right && i == 600 ? 89 : i, 1, ALONE));
}

/* A driver that needs the flush would hang without it. */
static void flush_if(bool right)
{
    char name[256] = "";
    clGetDeviceInfo(device, CL_DEVICE_VERSION, sizeof name, name, NULL);
    need(right || strstr(name, "PoCL") || strstr(name, "pocl"));
    if (right)
        MUST(clFlush(first));
}

static cl_event fill_unflushed(void)
{
    cl_event filled = NULL;
    MUST(clEnqueueFillBuffer(first, buffer, "x", 1, 0, BYTES, 0, NULL, &filled));
    return filled;
}

static void flush(bool right)
{
    consume(second, fill_unflushed());
    flush_if(right);
    MUST(clFinish(second));
}

static void wait_for_callback(cl_event event)
{
    sem_init(&called, 0, 0);
    MUST(clSetEventCallback(event, CL_COMPLETE, post, NULL));
    sem_wait(&called);
}

static void flush_after_callback(bool right)
{
    cl_event consumed = consume(second, fill_unflushed());
    flush_if(right);
    wait_for_callback(consumed);
    MUST(clFinish(second));
}

static void flush_before_first_poll(bool right)
{
    cl_event filled = fill_unflushed();
    flush_if(right);
    wait_for_callback(filled);
    poll_until_complete(filled);
}

static void flush_behind_poll(bool right)
{
    cl_event consumed = consume(second, fill_unflushed());
    flush_if(right);
    poll_until_complete(consumed);
}

/* The command that the host waits for does not depend on the unflushed queue. */
static void flush_beside_wait(bool right)
{
    cl_command_queue loose = new_loose_queue();
    cl_event events[2] = {consume(loose, fill_unflushed())};
    MUST(clEnqueueFillBuffer(loose, new_buffer(0), "x", 1, 0, BYTES, 0, NULL, &events[1]));
    if (!right)
        flush_if(false);
    MUST(clWaitForEvents(1, &events[right]));
    MUST(clFlush(first));
    MUST(clFinish(loose));
}

/* Drivers need not call back for the commands behind an event that has failed. */
static void failed_user_event(bool right)
{
    char version[256] = "";
    MUST(clGetDeviceInfo(device, CL_DEVICE_VERSION, sizeof version, version, NULL));
    need(strstr(version, "OpenCL 3.") != NULL);
    cl_context own = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(own, device, 0, NULL);
    cl_mem staging = clCreateBuffer(own, 0, BYTES, NULL, NULL);
    cl_event gate = clCreateUserEvent(own, NULL), written = NULL;
    sem_init(&called, 0, 0);
    MUST(clSetContextDestructorCallback(own, post_when_closed, NULL));
    MUST(clEnqueueWriteBuffer(queue, staging, CL_FALSE, 0, BYTES, host[0], 1, &gate, &written));
    MUST(clSetUserEventStatus(gate, -1));
    MUST(clReleaseEvent(written));
    MUST(clReleaseEvent(gate));
    MUST(clReleaseMemObject(staging));
    MUST(clReleaseCommandQueue(queue));
    MUST(clReleaseContext(own));
    sem_wait(&called);
    wait_list(right);
}

/* One wait would order all four pairs. */
static void hidden_races(bool right)
{
    MUST(clEnqueueWriteBuffer(first, buffer, CL_FALSE, 0, HALF, host[1], ALONE));
    produce(first);
    if (right)
        MUST(clFinish(first));
    MUST(clEnqueueCopyBuffer(second, buffer, new_buffer(0), 0, 0, BYTES, ALONE));
    consume(second, NULL);
}

static __attribute__((noinline)) void race_on_new_buffer(bool right)
{
    buffer = new_buffer(0);
    wait_list(right);
    MUST(clFinish(second));
}

static void two_bugs(bool right)
{
    race_on_new_buffer(right); /* the first bug */
    race_on_new_buffer(right); /* the second bug */
    MUST(clFinish(first));
}

/* Host code in a queue may tell the program anything, so no race is certain after it. */
static void do_nothing(void *block)
{
    (void)block;
}

static void native_kernel(bool right)
{
    need(clEnqueueNativeKernel(first, do_nothing, host[1], 1, 0, NULL, NULL, ALONE) == CL_SUCCESS);
    wait_list(right);
}

/* What is enqueued through such a function passes the layer by. */
static void extension_function(bool right)
{
    cl_platform_id platform = NULL;
    MUST(clGetPlatformIDs(1, &platform, NULL));
    need(clGetExtensionFunctionAddressForPlatform(platform, "clEnqueueCommandBufferKHR") != NULL);
    wait_list(right);
}

/* The fill waits behind much work, so the read overtakes it unless something holds it back. */
static void stale_read(bool right)
{
    const size_t bytes = (size_t)1 << 26;
    cl_mem large = clCreateBuffer(context, 0, bytes, NULL, NULL);
    MUST(clEnqueueWriteBuffer(first, buffer, CL_TRUE, 0, BYTES, host[1], ALONE));
    MUST(clEnqueueFillBuffer(first, large, "x", 1, 0, bytes, ALONE));
    wait_list(right);
    MUST(clFinish(second));
    printf("read %d\n", host[0][0]);
}

const struct scenario order_scenarios[] = {
    RACE(in_order),
    RACE(wait_list),
    RACE(out_of_order_wait_list),
    RACE(marker),
    RACE(out_of_order_marker),
    RACE(old_marker),
    RACE(barrier),
    RACE(old_barrier),
    RACE(barrier_with_list),
    RACE(third_queue),
    RACE(user_event),
    RACE(blocking_write),
    RACE(blocking_read),
    RACE(finish),
    RACE(out_of_order_finish),
    RACE(wait_for_events),
    RACE(polling),
    RACE(profiling),
    RACE(callback),
    RACE(callback_sets_user_event),
    RACE(destructor),
    RACE(context_destructor),
    RACE(threads),
    RACE(busy_threads),
    RACE(reused_handles),
    RACE(released_queue),
    RACE(stale_read),
    RACE(crowd),
    RACE(failed_user_event),
    RACE(hidden_races),
    RACE(two_bugs),
    {"flush", "unflushed_wait", flush},
    {"flush_after_callback", "unflushed_wait", flush_after_callback},
    {"flush_before_first_poll", "unflushed_wait", flush_before_first_poll},
    {"flush_behind_poll", "unflushed_wait", flush_behind_poll},
    {"flush_beside_wait", "unflushed_wait", flush_beside_wait},
    {"native_kernel", "possible_race", native_kernel},
    {"extension_function", "possible_race", extension_function},
    {0},
};
