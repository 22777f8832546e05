/* Builds, saves and loads programs. */
#include "opencl.h"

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
    status = clBuildProgram(program, 1, &device->id, device->build_options, NULL, NULL);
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
    if (clBuildProgram(program, 1, &device->id, device->build_options, NULL, NULL) == CL_SUCCESS)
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
