/* A plain OpenCL program that looks for spikes in noisy channels. One function, `standardise`, has
 * moved to liboptrace, on the program's own queue and buffers. The result is checked against plain
 * C. Usage: adopt [CHANNELS [FRAMES]] */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <optrace_opencl.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SAMPLES = 1000 };

/* Each channel has its own level and gain, so a spike shows only once that is taken out. */
static const char source[] =
    "kernel void measure(global float *samples, int frame) {\n"
    "    uint i = get_global_id(0), channel = get_global_id(1), n = get_global_size(0);\n"
    "    uint bits = (i + 7919u * channel + 104729u * frame) * 2654435761u;\n"
    "    int noise = (int)(bits >> 28) + (bits % 397 == 0 ? 100 : 0);\n"
    "    samples[channel * n + i] = (int)(channel % 100) * 10 + (int)(1 + channel % 5) * noise;\n"
    "}\n"
    "kernel void count_spikes(global const float *scores, global int *counts, int n) {\n"
    "    int channel = get_global_id(0);\n"
    "    for (int i = 0; i < n; i++)\n"
    "        counts[channel] += scores[channel * n + i] > 5;\n"
    "}\n";

/* The one function that has moved: scores = (samples - mean) / deviation, in each channel.
 * Nothing is copied and nothing waits. After the first call the plan comes from the cache. */
static void standardise(cl_command_queue queue, cl_mem samples, cl_mem scores, int channels)
{
    int64_t shape[] = {channels, SAMPLES};
    optrace_scope trace = optrace_enter_trace("standardise");
    optrace_scope on_queue = optrace_enter_stream(optrace_opencl_wrap_queue(queue));
    optrace_tensor x = optrace_opencl_wrap_buffer(samples, 0, OPTRACE_F32, 2, shape);
    optrace_tensor y = optrace_opencl_wrap_buffer(scores, 0, OPTRACE_F32, 2, shape);
    optrace_tensor centred = optrace_sub(x, optrace_mean(x, 1));
    optrace_tensor deviation = optrace_sqrt(optrace_mean(optrace_mul(centred, centred), 1));
    optrace_copy(y, optrace_div(centred, deviation));
    optrace_exit(on_queue);
    optrace_exit(trace);
    if (optrace_error()) {
        fprintf(stderr, "adopt: %s\n", optrace_error()->message);
        exit(1);
    }
}

static void check(cl_int status, const char *what)
{
    if (status != CL_SUCCESS) {
        fprintf(stderr, "adopt: %s failed with OpenCL error %d\n", what, status);
        exit(1);
    }
}

static cl_device_id find_device(void)
{
    cl_platform_id platforms[16];
    cl_uint count = 0;
    cl_device_id device = NULL;
    clGetPlatformIDs(16, platforms, &count);
    for (cl_uint i = 0; !device && i < count && i < 16; i++)
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL) != CL_SUCCESS)
            device = NULL;
    check(device ? CL_SUCCESS : CL_DEVICE_NOT_FOUND, "finding a device");
    return device;
}

static cl_kernel new_kernel(cl_program program, const char *name)
{
    cl_int status;
    cl_kernel kernel = clCreateKernel(program, name, &status);
    check(status, name);
    return kernel;
}

static cl_mem new_buffer(cl_context context, size_t bytes, void *data)
{
    cl_int status;
    cl_mem buffer = clCreateBuffer(context, data ? CL_MEM_COPY_HOST_PTR : 0, bytes, data, &status);
    check(status, "making a buffer");
    return buffer;
}

/* `counts` starts as zeros. */
static void count_on_device(int *counts, int channels, int frames)
{
    cl_int status;
    cl_device_id device = find_device();
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "making a context");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, "making a queue");
    cl_program program =
        clCreateProgramWithSource(context, 1, (const char *[]){source}, NULL, &status);
    check(status == CL_SUCCESS ? clBuildProgram(program, 0, NULL, "", NULL, NULL) : status,
          "building");
    cl_kernel measure = new_kernel(program, "measure"), count = new_kernel(program, "count_spikes");

    size_t grid[] = {SAMPLES, (size_t)channels}, count_bytes = grid[1] * sizeof *counts;
    cl_mem samples = new_buffer(context, grid[0] * grid[1] * sizeof(float), NULL);
    cl_mem scores = new_buffer(context, grid[0] * grid[1] * sizeof(float), NULL);
    cl_mem totals = new_buffer(context, count_bytes, counts);
    clSetKernelArg(measure, 0, sizeof(cl_mem), (void *)&samples);
    clSetKernelArg(count, 0, sizeof(cl_mem), (void *)&scores);
    clSetKernelArg(count, 1, sizeof(cl_mem), (void *)&totals);
    clSetKernelArg(count, 2, sizeof(int), &(int){SAMPLES});
    for (int frame = 0; frame < frames; frame++) {
        clSetKernelArg(measure, 1, sizeof frame, &frame);
        check(clEnqueueNDRangeKernel(queue, measure, 2, NULL, grid, NULL, 0, NULL, NULL),
              "measure");
        standardise(queue, samples, scores, channels);
        check(clEnqueueNDRangeKernel(queue, count, 1, NULL, &grid[1], NULL, 0, NULL, NULL),
              "count");
    }
    check(clEnqueueReadBuffer(queue, totals, CL_TRUE, 0, count_bytes, counts, 0, NULL, NULL),
          "reading");

    clReleaseMemObject(samples);
    clReleaseMemObject(scores);
    clReleaseMemObject(totals);
    clReleaseKernel(measure);
    clReleaseKernel(count);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}

static int count_on_host(uint32_t channel, uint32_t frame)
{
    double samples[SAMPLES], mean = 0, variance = 0;
    for (uint32_t i = 0; i < SAMPLES; i++) {
        uint32_t bits = (i + 7919U * channel + 104729U * frame) * 2654435761U;
        uint32_t noise = (bits >> 28) + (bits % 397 == 0 ? 100 : 0);
        samples[i] = channel % 100 * 10 + (1 + channel % 5) * noise;
        mean += samples[i] / SAMPLES;
    }
    for (int i = 0; i < SAMPLES; i++)
        variance += (samples[i] - mean) * (samples[i] - mean) / SAMPLES;
    int count = 0;
    for (int i = 0; i < SAMPLES; i++)
        count += samples[i] - mean > 5 * sqrt(variance);
    return count;
}

static int number_or(int argc, char **argv, int position, int otherwise)
{
    char *end = NULL;
    long number = position < argc ? strtol(argv[position], &end, 10) : otherwise;
    if ((end && *end) || number < 1 || number > 100000 || argc > 3) {
        fputs("usage: adopt [CHANNELS [FRAMES]], each from 1 to 100000\n", stderr);
        exit(2);
    }
    return (int)number;
}

int main(int argc, char **argv)
{
    int channels = number_or(argc, argv, 1, 64), frames = number_or(argc, argv, 2, 20);
    int *counts = calloc((size_t)channels, sizeof *counts), wrong = 0;
    long long spikes = 0;
    if (!counts)
        return 1;
    count_on_device(counts, channels, frames);
    for (int channel = 0; channel < channels; channel++) {
        int expected = 0;
        for (int frame = 0; frame < frames; frame++)
            expected += count_on_host((uint32_t)channel, (uint32_t)frame);
        spikes += counts[channel];
        wrong += counts[channel] != expected;
    }
    free(counts);
    printf("%lld spikes in %d frames; %d channels differ from plain C\n", spikes, frames, wrong);
    printf("liboptrace: %lld trace, %lld launches, %lld bytes of its own\n",
           (long long)optrace_counter("traces"), (long long)optrace_counter("kernel_launches"),
           (long long)optrace_counter("peak_bytes"));
    return wrong != 0;
}
