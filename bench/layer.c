/* What the OpenCL layer adds to a stream of small launches, in time and in memory.
 * usage: layer OPTRACE. It runs itself, plainly and under `OPTRACE check`, in turns. */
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

enum { BATCH = 1000, ROUNDS = 15, PAIRS = 31 };

enum pace { BACK_TO_BACK = 'b', WAIT_FOR_EACH = 'w' };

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
static struct sample run_batch(const struct stream *stream, bool waits)
{
    const size_t items = 64;
    double start = now();
    for (int i = 0; i < BATCH; i++) {
        cl_event event = NULL;
        must(!clSetKernelArg(stream->kernel, 0, sizeof(cl_mem), &stream->buffers[i % 2]) &&
                 !clSetKernelArg(stream->kernel, 1, sizeof(cl_mem), &stream->buffers[1 - i % 2]) &&
                 !clEnqueueNDRangeKernel(stream->queue, stream->kernel, 1, NULL, &items, &items, 0,
                                         NULL, &event) &&
                 (!waits || !clWaitForEvents(1, &event)) && !clReleaseEvent(event),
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
        struct sample sample = run_batch(&stream, order == WAIT_FOR_EACH);
        must(write(STDOUT_FILENO, &sample, sizeof sample) == sizeof sample, "answer");
    }
    return 0;
}

static struct worker start_worker(char **words, bool is_quiet)
{
    int orders[2], answers[2];
    must(!pipe2(orders, O_CLOEXEC) && !pipe2(answers, O_CLOEXEC), "make pipes");
    struct worker worker = {.orders = orders[1], .answers = answers[0]};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, orders[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, answers[1], STDOUT_FILENO);
    if (is_quiet)
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    must(!posix_spawnp(&worker.process, words[0], &actions, NULL, words, environ),
         "start a worker");
    posix_spawn_file_actions_destroy(&actions);
    close(orders[0]);
    close(answers[1]);
    return worker;
}

static struct sample ask(const struct worker *worker, enum pace pace)
{
    struct sample sample = {0};
    must(write(worker->orders, &(char){(char)pace}, 1) == 1 &&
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

/* A driver's threads settle on faster or slower cores for a process's life, so one pair of
 * processes tells little. Within a pair the batches alternate. */
static void compare_times(char **plain, char **watched, enum pace pace)
{
    double medians[2][PAIRS], ratios[PAIRS];
    for (size_t pair = 0; pair < PAIRS; pair++) {
        const struct worker workers[] = {start_worker(plain, false), start_worker(watched, true)};
        double times[2][ROUNDS];
        for (size_t round = 0; round < ROUNDS; round++)
            for (int i = 0; i < 2; i++)
                times[i][round] = ask(&workers[i], pace).microseconds;
        for (int i = 0; i < 2; i++) {
            medians[i][pair] = median(times[i], ROUNDS);
            stop_worker(&workers[i]);
        }
        ratios[pair] = 100 * (medians[1][pair] / medians[0][pair] - 1);
    }
    double added = median(ratios, PAIRS);
    printf("  a launch takes %.2f us plainly and %.2f us under the layer\n",
           median(medians[0], PAIRS), median(medians[1], PAIRS));
    printf("  the layer adds %.1f%% in the median of %d pairs (quartiles %.1f%% and %.1f%%)\n",
           added, PAIRS, ratios[PAIRS / 4], ratios[3 * PAIRS / 4]);
}

static void follow_memory(char **watched)
{
    struct worker worker = start_worker(watched, true);
    for (int launches = BATCH, shown = 10000; launches <= 1000000; launches += BATCH) {
        struct sample sample = ask(&worker, BACK_TO_BACK);
        if (launches == shown) {
            printf("peak memory under the layer after %7d launches: %ld KiB\n", launches,
                   sample.peak_kib);
            shown *= 10;
        }
    }
    stop_worker(&worker);
}

int main(int count, char **words)
{
    must(count == 2, "go on without the path of the optrace command");
    if (strcmp(words[1], "--work") == 0)
        return work();
    char *watched[] = {words[1], "check", "--strict", "--", words[0], "--work", NULL};
    puts("back to back:");
    compare_times(watched + 4, watched, BACK_TO_BACK);
    puts("with a wait for each:");
    compare_times(watched + 4, watched, WAIT_FOR_EACH);
    follow_memory(watched);
    return 0;
}
