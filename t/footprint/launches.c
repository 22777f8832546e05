/* A plain OpenCL program for layer.sh. It makes two launches that nothing orders.
 * Arguments: how the program is made, the kernel, and the launches' two numbers. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 1024, ITEMS = 8, SKIPPED = 77 };

static const char *source =
    "#include \"item.h\"\n"
    "#define KERNEL(name) kernel void name(global int *const a, global const int *order, int n)\n"
    "typedef struct { int skipped, kept; } pair;\n"
    "#if __OPENCL_C_VERSION__ >= 100 && !defined __NO_DRIVER_HAS_THIS\n"
    "KERNEL(affine) { a[item() + n] += 1; }\n"
    "#else\n"
    "KERNEL(affine) { a[0] = 1; }\n"
    "#endif\n"
    "#ifdef __FAST_RELAXED_MATH__\n"
    "KERNEL(relaxed) { a[item() + n] = 1; }\n"
    "#else\n"
    "KERNEL(relaxed) { a[0] = 1; }\n"
    "#endif\n"
    "KERNEL(included) { a[item() + n * STEP] = 1; }\n"
    "KERNEL(count) { atomic_inc(a + n); }\n"
    "KERNEL(append) { a[8 + atomic_inc(a + n) % 8] = 1; }\n"
    "KERNEL(scatter) { a[order[item() + n]] += 1; }\n"
    "KERNEL(parts) { int at = order[item() + n];\n"
    "    if (at % 2) ((global int4 *)a + at)->yw = 1;\n"
    "    else if (at % 4) ((global pair *)a)[2 * at].kept = 1;\n"
    "    else vstore2((int2)(at - at), 2 * at + 1, a); }\n";
static const char *header = "size_t item(void) { return get_global_id(0); }\n"
                            "#define VERSION __OPENCL_VERSION__\n"
                            "#if VERSION < 100\n"
                            "#define STEP 0\n"
                            "#else\n"
                            "#define STEP 1\n"
                            "#endif\n";

static cl_context context;
static cl_device_id device;

static cl_program from_source(void)
{
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    FILE *file = fopen("item.h", "w");
    if (!file || fputs(header, file) < 0 || fclose(file) != 0)
        exit(3);
    static const char options[] = "-I . -cl-fast-relaxed-math";
    char told[sizeof options] = "";
    clBuildProgram(program, 0, NULL, options, NULL, NULL);
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_OPTIONS, sizeof told, told, NULL);
    if (strcmp(told, options) != 0)
        exit(3);
    remove("item.h");
    return program;
}

static cl_program from_parts(void)
{
    const char *name = "item.h";
    cl_program part = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    cl_program included = clCreateProgramWithSource(context, 1, &header, NULL, NULL);
    clCompileProgram(part, 0, NULL, NULL, 1, &included, &name, NULL, NULL);
    cl_program program = clLinkProgram(context, 0, NULL, NULL, 1, &part, NULL, NULL, NULL);
    clReleaseProgram(part);
    clReleaseProgram(included);
    return program;
}

static cl_program from_binary(void)
{
    cl_program first = from_source();
    size_t bytes = 0;
    clGetProgramInfo(first, CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, NULL);
    unsigned char *binary = malloc(bytes + 1);
    clGetProgramInfo(first, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL);
    clReleaseProgram(first);
    cl_program program = clCreateProgramWithBinary(context, 1, &device, &bytes,
                                                   (const unsigned char **)&binary, NULL, NULL);
    clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    free(binary);
    return program;
}

int main(int count, char **words)
{
    cl_platform_id platform;
    if (count != 5 || clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) != CL_SUCCESS)
        return SKIPPED;
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program (*make)(void) = strcmp(words[1], "parts") == 0 ? from_parts : from_source;
    cl_program program = strcmp(words[1], "binary") == 0 ? from_binary() : make();
    cl_kernel kernel = clCreateKernel(program, words[2], NULL);
    clReleaseProgram(program);
    static int host[COUNT], order[COUNT];
    for (int i = 0; i < COUNT; i++)
        order[i] = i * i % 101;
    cl_mem buffers[] = {clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof host, host, NULL),
                        clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof order, order, NULL)};
    cl_command_queue queues[2];
    for (cl_uint i = 0; i < 2; i++) {
        queues[i] = clCreateCommandQueue(context, device, 0, NULL);
        clSetKernelArg(kernel, i, sizeof(cl_mem), &buffers[i]);
    }
    for (int i = 0; i < 2; i++) {
        int n = (int)strtol(words[3 + i], NULL, 10);
        clSetKernelArg(kernel, 2, sizeof n, &n);
        if (clEnqueueNDRangeKernel(queues[i], kernel, 1, NULL, &(size_t){ITEMS}, NULL, 0, NULL,
                                   NULL))
            return 3;
    }
    clFinish(queues[1]);
    clEnqueueReadBuffer(queues[0], buffers[0], CL_TRUE, 0, sizeof host, host, 0, NULL, NULL);
    int sum = 0;
    for (int i = 0; i < COUNT; i++)
        sum += host[i];
    printf("sum %d\n", sum);
    for (int i = 0; i < 2; i++) {
        clReleaseCommandQueue(queues[i]);
        clReleaseMemObject(buffers[i]);
    }
    clReleaseKernel(kernel);
    clReleaseContext(context);
    return 0;
}
