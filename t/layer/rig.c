#include "rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>

cl_device_id device;
cl_context context;
cl_command_queue first, second;
cl_mem buffer;
char host[2][BYTES];

void must(cl_int status, const char *call)
{
    if (status != CL_SUCCESS) {
        fprintf(stderr, "%s gave %d\n", call, status);
        exit(9);
    }
}

void need(bool is_there)
{
    if (!is_there)
        exit(EXIT_SKIP);
}

void need_protection_keys(void)
{
#ifdef __x86_64__
    const int set_syscall_user_dispatch = 59;
    need(pkey_alloc(0, 0) > 0 && prctl(set_syscall_user_dispatch, 0, 0, 0, 0) == 0);
#else
    need(false);
#endif
}

cl_command_queue new_queue(cl_command_queue_properties properties)
{
    cl_command_queue queue = clCreateCommandQueue(context, device, properties, NULL);
    need(queue != NULL);
    return queue;
}

cl_mem new_buffer(cl_mem_flags flags)
{
    cl_int status = CL_SUCCESS;
    cl_mem made = clCreateBuffer(context, flags, BYTES, NULL, &status);
    MUST(status);
    return made;
}

void open_rig(void)
{
    cl_platform_id platform = NULL;
    need(clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS &&
         clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    first = new_queue(0);
    second = new_queue(0);
    buffer = new_buffer(CL_MEM_READ_WRITE);
}

cl_kernel new_kernel(const char *name)
{
    /* The analysis gives up at ?:, which leaves the layer only the qualifiers. */
    const char *source =
        "#define BODY(op) { out[get_global_id(0)] = in[get_global_id(0)] op ONE; }\n"
        "kernel void strict(global const int *in, global int *out) BODY(+)\n"
        "kernel void opaque(global const int *in, global int *out) BODY(?:)\n"
        "kernel void loose(global int *in, global int *out) BODY(?:)\n";
    static cl_program program;
    if (!program) {
        program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
        /* With options of its own, a build need not keep the qualifiers. */
        MUST(clBuildProgram(program, 1, &device, "-DONE=1", NULL, NULL));
    }
    return clCreateKernel(program, name, NULL);
}

cl_event produce(cl_command_queue queue)
{
    const char seven = 7;
    cl_event event = NULL;
    MUST(clEnqueueFillBuffer(queue, buffer, &seven, 1, 0, BYTES, 0, NULL, &event));
    MUST(clFlush(queue));
    return event;
}

cl_event consume(cl_command_queue queue, cl_event awaited)
{
    const cl_event *list = awaited ? &awaited : NULL;
    cl_event event = NULL;
    MUST(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, BYTES, host[0], !!list, list, &event));
    MUST(clFlush(queue));
    return event;
}
