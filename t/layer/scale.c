/* usage: scale NAME COUNT. Right programs whose check could take too much time or memory. Each
 * prints its processor time in milliseconds and its peak memory in KiB. */
#include "rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static void fill(cl_command_queue queue, cl_mem target, size_t place, cl_uint wait_count,
                 const cl_event *waits, cl_event *event)
{
    MUST(clEnqueueFillBuffer(queue, target, "x", 1, place, 1, wait_count, wait_count ? waits : NULL,
                             event));
}

/* Each queue waits for the two before it, and all are flushed only at the end. */
static void wavefront(size_t count, cl_event *events, cl_mem target)
{
    cl_command_queue *queues = calloc(count, sizeof *queues);
    for (size_t i = 0; i < count; i++) {
        cl_uint waits = i < 2 ? (cl_uint)i : 2;
        queues[i] = new_queue(0);
        fill(queues[i], target, i / 2, waits, events + i - waits, &events[i]);
    }
    for (size_t i = 0; i < count; i++)
        MUST(clFlush(queues[i]));
    MUST(clFinish(queues[count - 1]));
    free(queues);
}

static void user_events(size_t count, cl_event *events, cl_mem target)
{
    for (size_t i = 0; i < count; i++) {
        events[i] = clCreateUserEvent(context, NULL);
        fill(first, target, i, 1, &events[i], NULL);
    }
    for (size_t i = 0; i < count; i++)
        MUST(clSetUserEventStatus(events[i], CL_COMPLETE));
}

static void tiles(size_t count, cl_event *events, cl_mem target)
{
    first = new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    for (size_t i = 0; i < count; i++)
        fill(first, target, i, 0, NULL, &events[i]);
    for (size_t i = 0; i < count; i++)
        fill(first, target, i, 1, &events[i], NULL);
}

static void transfers(size_t count, cl_event *events, cl_mem target)
{
    (void)events;
    char *array = calloc(2, count);
    for (size_t i = 0; i < count; i++) {
        MUST(clEnqueueWriteBuffer(first, target, CL_FALSE, i, 1, array + i, ALONE));
        MUST(clEnqueueReadBuffer(first, target, CL_FALSE, i, 1, array + count + i, ALONE));
    }
    MUST(clFinish(first));
    free(array);
}

int main(int word_count, char **words)
{
    static const struct {
        const char *name;
        void (*run)(size_t count, cl_event *events, cl_mem target);
    } programs[] = {{"wavefront", wavefront},
                    {"user_events", user_events},
                    {"tiles", tiles},
                    {"transfers", transfers}};
    if (word_count != 3)
        return 9;
    size_t count = strtoul(words[2], NULL, 10);
    cl_event *events = calloc(count, sizeof *events);
    open_rig();
    for (size_t i = 0; i < sizeof programs / sizeof *programs; i++)
        if (strcmp(words[1], programs[i].name) == 0)
            programs[i].run(count, events, clCreateBuffer(context, 0, count, NULL, NULL));
    MUST(clFinish(first));
    free(events);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld %ld\n", usage.ru_utime.tv_sec * 1000 + usage.ru_utime.tv_usec / 1000,
           usage.ru_maxrss);
    return 0;
}
