/* What the OpenCL layer adds to a stream of small launches, in time and in memory.
 * usage: layer OPTRACE [ROUNDS]. It runs itself, plainly and under `OPTRACE check`, in turns. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <fcntl.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { BATCH = 1000, MOST_ROUNDS = 1000 };

struct stream {
    cl_command_queue queue;
    cl_kernel kernel;
    cl_mem buffers[2];
};

/* A copy of this program that runs a batch for each byte that it reads, and answers with this. */
struct sample {
    double microseconds; /* for each launch */
    long peak_kib;
};

struct worker {
    pid_t process;
    int orders, answers;
};

static void must(bool worked, const char *what)
{
    if (!worked) {
        fprintf(stderr, "layer: cannot %s\n", what);
        exit(1);
    }
}

static struct stream open_stream(void)
{
    const char *source = "kernel void next(global const float *in, global float *out)"
                         "{ out[get_global_id(0)] = in[get_global_id(0)] + 1; }";
    static float zeros[64];
    cl_platform_id platform = NULL;
    cl_device_id device = NULL;
    must(!clGetPlatformIDs(1, &platform, NULL) &&
             !clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL),
         "find a device");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    must(!clBuildProgram(program, 1, &device, NULL, NULL, NULL), "build the kernel");
    struct stream stream = {.queue = clCreateCommandQueue(context, device, 0, NULL),
                            .kernel = clCreateKernel(program, "next", NULL)};
    for (int i = 0; i < 2; i++)
        stream.buffers[i] =
            clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);
    return stream;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

/* Each launch sets both arguments and takes an event, so the layer has all its usual work. */
static struct sample run_batch(const struct stream *stream)
{
    const size_t items = 64;
    double start = now();
    for (int i = 0; i < BATCH; i++) {
        cl_event event = NULL;
        must(!clSetKernelArg(stream->kernel, 0, sizeof(cl_mem), &stream->buffers[i % 2]) &&
                 !clSetKernelArg(stream->kernel, 1, sizeof(cl_mem), &stream->buffers[1 - i % 2]) &&
                 !clEnqueueNDRangeKernel(stream->queue, stream->kernel, 1, NULL, &items, &items, 0,
                                         NULL, &event) &&
                 !clReleaseEvent(event),
             "launch");
    }
    must(!clFinish(stream->queue), "finish");
    double end = now();
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (struct sample){(end - start) / BATCH, usage.ru_maxrss};
}

static int work(void)
{
    struct stream stream = open_stream();
    for (char order = 0; read(STDIN_FILENO, &order, 1) == 1;) {
        struct sample sample = run_batch(&stream);
        must(write(STDOUT_FILENO, &sample, sizeof sample) == sizeof sample, "answer");
    }
    return 0;
}

static struct worker start_worker(char **words)
{
    int orders[2], answers[2];
    must(!pipe2(orders, O_CLOEXEC) && !pipe2(answers, O_CLOEXEC), "make pipes");
    struct worker worker = {.orders = orders[1], .answers = answers[0]};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, orders[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, answers[1], STDOUT_FILENO);
    must(!posix_spawnp(&worker.process, words[0], &actions, NULL, words, environ),
         "start a worker");
    posix_spawn_file_actions_destroy(&actions);
    close(orders[0]);
    close(answers[1]);
    return worker;
}

static struct sample ask(const struct worker *worker)
{
    struct sample sample = {0};
    must(write(worker->orders, "b", 1) == 1 &&
             read(worker->answers, &sample, sizeof sample) == sizeof sample,
         "get a batch from a worker");
    return sample;
}

static void stop_worker(const struct worker *worker)
{
    int outcome = 0;
    close(worker->orders);
    close(worker->answers);
    must(waitpid(worker->process, &outcome, 0) > 0 && outcome == 0, "end a worker cleanly");
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return values[count / 2];
}

int main(int count, char **words)
{
    if (count == 2 && strcmp(words[1], "--work") == 0)
        return work();
    size_t rounds = count == 3 ? strtoul(words[2], NULL, 10) : MOST_ROUNDS;
    must(count >= 2 && count <= 3 && rounds >= 10 && rounds <= MOST_ROUNDS,
         "go on: give the path of optrace, and then 10 to 1000 rounds if you wish");
    char *command[] = {words[1], "check", "--strict", "--", words[0], "--work", NULL};
    const struct worker workers[] = {start_worker(command + 4), start_worker(command)};
    static double times[2][MOST_ROUNDS];
    long early_kib[2] = {0}, late_kib[2] = {0};
    for (size_t round = 0; round < rounds; round++) {
        for (int i = 0; i < 2; i++) {
            struct sample sample = ask(&workers[i]);
            times[i][round] = sample.microseconds;
            late_kib[i] = sample.peak_kib;
            if (round < rounds / 10)
                early_kib[i] = sample.peak_kib;
        }
    }
    double medians[2];
    printf("%zu launches each\n%-12s %10s %16s %16s\n", rounds * BATCH, "", "us/launch",
           "KiB at a tenth", "KiB at the end");
    for (int i = 0; i < 2; i++) {
        medians[i] = median(times[i], rounds);
        printf("%-12s %10.2f %16ld %16ld\n", i ? "with layer" : "plain", medians[i], early_kib[i],
               late_kib[i]);
    }
    printf("the layer adds %.1f%%\n", 100 * (medians[1] / medians[0] - 1));
    fflush(stdout);
    for (int i = 0; i < 2; i++)
        stop_worker(&workers[i]);
    return 0;
}
