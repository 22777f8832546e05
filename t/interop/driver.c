#include "interop/driver.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { DELAY_NS = 20000000, MAX_DELAYS = 16 };

const struct driver *driver;

static pthread_t delays[MAX_DELAYS];
static int delay_count;

void start_with_driver(void)
{
    start_on_device();
    bool is_cuda = strncmp(optrace_current_device(), "cuda", 4) == 0;
#ifdef HAVE_OPENCL
    driver = is_cuda ? driver : &opencl_driver;
#endif
#ifdef HAVE_CUDA
    driver = is_cuda ? &cuda_driver : driver;
#endif
    (void)is_cuda;
    optrace_set_race_handler(ignore_race, NULL);
}

bool stretch_holds(void *queue, struct stretch memory, float value)
{
    float values[LENGTH] = {0};
    bool equal = memory.buffer;
    if (equal)
        driver->get(queue, memory, values);
    for (int i = 0; i < LENGTH; i++)
        equal &= values[i] == value;
    return equal;
}

optrace_tensor wrap_vector(void *buffer, size_t offset)
{
    return driver->wrap((struct stretch){buffer, offset}, OPTRACE_F32, SHAPE(LENGTH));
}

static void *let_go_later(void *gate)
{
    nanosleep(&(struct timespec){.tv_nsec = DELAY_NS}, NULL);
    driver->let_go(gate);
    return NULL;
}

void delay_queue(void *queue)
{
    if (delay_count == MAX_DELAYS)
        end_delays();
    if (pthread_create(&delays[delay_count++], NULL, let_go_later, driver->hold(queue)) != 0)
        abort();
}

void end_delays(void)
{
    while (delay_count)
        pthread_join(delays[--delay_count], NULL);
}
