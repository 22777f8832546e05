/* Builds, saves and loads programs, and sets their kernels' arguments. */
#include "opencl.h"

static const char options[] = "-w";

static void report_build_failure(cl_program program, cl_device_id device, cl_int status)
{
    size_t bytes = 0;
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = status == CL_BUILD_PROGRAM_FAILURE ? ot_alloc_zeroed(bytes + 1, 1) : NULL;
    if (log && clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, bytes, log, NULL) ==
                   CL_SUCCESS)
        ot_fail(FAIL_COMPILE, "the OpenCL compiler refused a kernel:\n%s", log);
    ot_opencl_fail(status, "clBuildProgram");
    ot_free(log);
}

struct backend_program *ot_opencl_build(struct device *base, const char *source)
{
    struct opencl_device *device = opencl_device(base);
    cl_int status;
    cl_program program = clCreateProgramWithSource(device->context, 1, &source, NULL, &status);
    if (!opencl_ok(status, "clCreateProgramWithSource"))
        return NULL;
    status = clBuildProgram(program, 1, &device->id, options, NULL, NULL);
    if (status == CL_SUCCESS)
        return (struct backend_program *)program;
    report_build_failure(program, device->id, status);
    clReleaseProgram(program);
    return NULL;
}

struct backend_program *ot_opencl_load(struct device *base, const void *binary, size_t bytes)
{
    struct opencl_device *device = opencl_device(base);
    const unsigned char *binaries[] = {binary};
    cl_int status;
    cl_program program =
        clCreateProgramWithBinary(device->context, 1, &device->id, &bytes, binaries, NULL, &status);
    if (status != CL_SUCCESS)
        return NULL;
    if (clBuildProgram(program, 1, &device->id, options, NULL, NULL) == CL_SUCCESS)
        return (struct backend_program *)program;
    clReleaseProgram(program);
    return NULL;
}

void *ot_opencl_binary_of(struct backend_program *program, size_t *bytes)
{
    if (clGetProgramInfo((cl_program)program, CL_PROGRAM_BINARY_SIZES, sizeof *bytes, bytes,
                         NULL) != CL_SUCCESS ||
        *bytes == 0)
        return NULL;
    void *binary = ot_try_alloc(*bytes);
    if (binary && clGetProgramInfo((cl_program)program, CL_PROGRAM_BINARIES, sizeof binary,
                                   (void *)&binary, NULL) == CL_SUCCESS)
        return binary;
    ot_free(binary);
    return NULL;
}

struct backend_kernel *ot_opencl_kernel_new(struct backend_program *program, const char *name)
{
    struct backend_kernel *kernel = ot_alloc_zeroed(1, sizeof *kernel);
    if (!kernel)
        return NULL;
    cl_int status;
    kernel->kernel = clCreateKernel((cl_program)program, name, &status);
    if (!opencl_ok(status, "clCreateKernel")) {
        ot_free(kernel);
        return NULL;
    }
    pthread_mutex_init(&kernel->lock, NULL);
    return kernel;
}

void ot_opencl_kernel_release(struct backend_kernel *kernel)
{
    clReleaseKernel(kernel->kernel);
    pthread_mutex_destroy(&kernel->lock);
    ARRAY_RELEASE(kernel->buffers);
    ot_free(kernel);
}

bool ot_opencl_set_arguments(const struct launch *launch)
{
    struct backend_kernel *kernel = launch->kernel;
    uint64_t epoch = ot_opencl_buffer_epoch;
    if (kernel->buffer_epoch != epoch)
        kernel->buffers.count = 0;
    kernel->buffer_epoch = epoch;
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        if (i == kernel->buffers.count && !ARRAY_PUSH(kernel->buffers, NULL))
            return false;
        if (kernel->buffers.items[i] != launch->buffers[i] &&
            !OPENCL(clSetKernelArg, kernel->kernel, i, sizeof(cl_mem),
                    (const void *)&launch->buffers[i]))
            return false;
        kernel->buffers.items[i] = launch->buffers[i];
    }
    return !launch->value_bytes || OPENCL(clSetKernelArg, kernel->kernel, launch->buffer_count,
                                          launch->value_bytes, launch->values);
}
