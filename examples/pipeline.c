/* A plain OpenCL program with a missing wait, for `optrace check` to find.
 * One queue uploads batches to a staging buffer, and another copies them into a table. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>

enum { BATCHES = 4, BYTES = 4 << 20 };

static cl_int move_batches(cl_context context, cl_command_queue loader, cl_command_queue worker)
{
    static const char batch[BYTES];
    cl_mem staging = clCreateBuffer(context, CL_MEM_READ_WRITE, BYTES, NULL, NULL);
    cl_mem table = clCreateBuffer(context, CL_MEM_READ_WRITE, (size_t)BATCHES * BYTES, NULL, NULL);
    cl_int error = CL_SUCCESS;
    for (size_t i = 0; i < BATCHES && !error; i++) {
        error = clEnqueueWriteBuffer(loader, staging, CL_FALSE, 0, BYTES, batch, 0, NULL, NULL);
        /* The fault: nothing makes the copy wait for the upload. */
        error |= clEnqueueCopyBuffer(worker, staging, table, 0, i * BYTES, BYTES, 0, NULL, NULL);
        error |= clFinish(worker);
    }
    error |= clFinish(loader);
    clReleaseMemObject(table);
    clReleaseMemObject(staging);
    return error;
}

int main(void)
{
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) != CL_SUCCESS) {
        fputs("pipeline: there is no OpenCL device\n", stderr);
        return 1;
    }
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue loader = clCreateCommandQueue(context, device, 0, NULL);
    cl_command_queue worker = clCreateCommandQueue(context, device, 0, NULL);
    cl_int error = move_batches(context, loader, worker);
    clReleaseCommandQueue(worker);
    clReleaseCommandQueue(loader);
    clReleaseContext(context);
    if (error)
        fputs("pipeline: an OpenCL call failed\n", stderr);
    return error != CL_SUCCESS;
}
