/* The OpenCL vtable, with the parts that are a single call. */
#include "opencl.h"

#include <time.h>

enum { FIRST_REAL_NANOSECOND = 10 };
enum { SHORTEST_NAP = 10000, LONGEST_NAP = 1000000 }; /* in nanoseconds */

_Atomic bool ot_opencl_polls;

bool ot_opencl_fail(cl_int status, const char *call)
{
    switch (status) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_INVALID_BUFFER_SIZE:
        return ot_fail(FAIL_DEVICE_MEMORY, "%s found no room on the device (OpenCL error %d)", call,
                       status);
    case CL_OUT_OF_HOST_MEMORY:
        return ot_fail(FAIL_HOST_MEMORY, "%s found no room on the host", call);
    case CL_OUT_OF_RESOURCES:
        return ot_fail(FAIL_DEVICE,
                       "%s failed: the device is out of resources, or a kernel crashed", call);
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST:
        return ot_fail_with_hint(FAIL_DEVICE,
                                 "if this comes again, the device is lost: start the process again",
                                 "%s found that earlier work failed on the device", call);
    default:
        return ot_fail(FAIL_DEVICE, "%s failed with OpenCL error %d", call, status);
    }
}

static bool fence_poll(struct backend_fence *fence, bool *reached)
{
    cl_int state;
    if (!OPENCL(clGetEventInfo, (cl_event)fence, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state,
                &state, NULL))
        return false;
    *reached = state == CL_COMPLETE;
    if (*reached)
        return ot_opencl_check_loops((cl_event)fence);
    return state >= 0 || ot_opencl_fail(state, "a queued command");
}

/* Mesa's clWaitForEvents locks the queues of all that the event depends on, and a blocking call of
 * the program's keeps its queue locked. If that call is waiting for a gate which this thread is to
 * open, neither ever returns. */
static bool await_by_polling(struct backend_fence *fence)
{
    bool reached = false;
    for (long nap = SHORTEST_NAP; fence_poll(fence, &reached);
         nap += nap < LONGEST_NAP ? nap / 4 : 0) {
        if (reached)
            return true;
        nanosleep(&(struct timespec){.tv_nsec = nap}, NULL);
    }
    return false;
}

/* The wait itself may fail, for lack of memory. The command may still use the host's memory then,
 * which the caller is about to free. */
bool ot_opencl_await(struct backend_fence *fence)
{
    cl_event event = (cl_event)fence;
    if (ot_opencl_polls)
        return await_by_polling(fence);
    if (OPENCL(clWaitForEvents, 1, &event))
        return ot_opencl_check_loops(event);
    await_by_polling(fence);
    return false;
}

static bool ms_between(struct backend_fence *start, cl_profiling_info moment,
                       struct backend_fence *end, double *ms)
{
    cl_ulong first, second;
    if (!OPENCL(clGetEventProfilingInfo, (cl_event)start, moment, sizeof first, &first, NULL) ||
        !OPENCL(clGetEventProfilingInfo, (cl_event)end, CL_PROFILING_COMMAND_END, sizeof second,
                &second, NULL))
        return false;
    /* Mesa 22.3 says that every command starts at 2 ns and ends at 3. */
    if (second < FIRST_REAL_NANOSECOND)
        return ot_fail_with_hint(FAIL_DEVICE, "time the host, or use another driver",
                                 "this OpenCL driver keeps no times");
    *ms = (double)(cl_long)(second - first) * 1e-6;
    return true;
}

static bool fence_elapsed(struct backend_fence *start, struct backend_fence *end, double *ms)
{
    return ms_between(start, CL_PROFILING_COMMAND_END, end, ms);
}

static bool command_ms(struct backend_fence *fence, double *ms)
{
    return ms_between(fence, CL_PROFILING_COMMAND_START, fence, ms);
}

static void fence_retain(struct backend_fence *fence)
{
    clRetainEvent((cl_event)fence);
}

static void fence_release(struct backend_fence *fence)
{
    clReleaseEvent((cl_event)fence);
}

static void let_go(struct backend_gate *gate)
{
    clSetUserEventStatus((cl_event)gate, CL_COMPLETE);
    clReleaseEvent((cl_event)gate);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the vtable gives the type */
static void *native_buffer(struct backend_buffer *buffer, size_t *offset)
{
    (void)offset;
    return buffer;
}

static void *native_fence(struct backend_fence *fence)
{
    return fence;
}

static void program_release(struct backend_program *program)
{
    clReleaseProgram((cl_program)program);
}

const struct backend ot_opencl_backend = {
    .name = "opencl",
    .count_devices = ot_opencl_count_devices,
    .describe = ot_opencl_describe,
    .open = ot_opencl_open,
    .queue_new = ot_opencl_queue_new,
    .launch = ot_opencl_launch,
    .upload = ot_opencl_upload,
    .upload_lent = ot_opencl_upload_lent,
    .transfer = ot_opencl_transfer,
    .upload_in_order = ot_opencl_upload_in_order,
    .download = ot_opencl_download,
    .call_native = ot_opencl_call_native,
    .native_buffer = native_buffer,
    .submit = ot_opencl_submit,
    .record = ot_opencl_record,
    .wait = ot_opencl_wait,
    .fence_poll = fence_poll,
    .fence_await = ot_opencl_await,
    .fence_elapsed = fence_elapsed,
    .command_ms = command_ms,
    .fence_retain = fence_retain,
    .fence_release = fence_release,
    .hold = ot_opencl_hold,
    .let_go = let_go,
    .buffer_new = ot_opencl_buffer_new,
    .buffer_release = ot_opencl_buffer_release,
    .host_new = ot_opencl_host_new,
    .host_wrap = ot_opencl_host_wrap,
    .host_release = ot_opencl_host_release,
    .locate = ot_opencl_locate,
    .identify = ot_opencl_identify,
    .open_native = ot_opencl_open_native,
    .queue_share = ot_opencl_queue_share,
    .queue_unshare = ot_opencl_queue_unshare,
    .fence_wrap = ot_opencl_fence_wrap,
    .native_fence = native_fence,
    .buffer_wrap = ot_opencl_buffer_wrap,
    .buffer_unwrap = ot_opencl_buffer_release,
    .build = ot_opencl_build,
    .load = ot_opencl_load,
    .binary_of = ot_opencl_binary_of,
    .kernel_new = ot_opencl_kernel_new,
    .kernel_release = ot_opencl_kernel_release,
    .program_release = program_release,
};
