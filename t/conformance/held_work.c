/* A host function waits for the main thread, which meanwhile passes each limit at which the library
 * holds the host back. */
#include "conformance/support.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { MIB = 1 << 20 };

static sem_t go;
static atomic_int calls;
static optrace_kernel waiter, counter;

static int wait_for_main(const optrace_invocation *invocation)
{
    (void)invocation;
    return sem_wait(&go);
}

static int count_call(const optrace_invocation *invocation)
{
    (void)invocation;
    calls++;
    return 0;
}

static void hold_main_stream(void)
{
    optrace_device_synchronize();
    optrace_launch(waiter, 0, NULL, 0, NULL);
}

static void test_many_commands(void)
{
    enum { OPS = 40000 };
    optrace_tensor x = vector(0);
    optrace_fill(x, 0);
    hold_main_stream();
    for (int i = 1; i <= OPS; i++)
        optrace_fill(x, i);
    sem_post(&go);
    expect(holds(x, OPS), "any number of ops can queue behind it");
}

static void test_many_host_functions(void)
{
    enum { CALLS = 17000 };
    hold_main_stream();
    for (int i = 0; i < CALLS; i++)
        optrace_launch(counter, 0, NULL, 0, NULL);
    sem_post(&go);
    optrace_device_synchronize();
    expect(calls == CALLS, "and of host functions");
}

/* Each write has a block of its own, and a copy of its data. */
static void test_much_memory(void)
{
    enum { BATCHES = 70, BYTES = 4 * MIB };
    float *data = calloc(BYTES, 1);
    optrace_stream loader = optrace_new_stream();
    optrace_tensor total = vector(0);
    for (int i = 0; data && i <= BATCHES; i++) {
        if (i == 1)
            hold_main_stream();
        optrace_scope arena = optrace_enter_arena(), loading = optrace_enter_stream(loader);
        optrace_tensor batch = optrace_empty(OPTRACE_F32, SHAPE(BYTES / sizeof *data));
        optrace_tensor start = optrace_narrow(batch, 0, 0, LENGTH);
        put(start, 0);
        optrace_exit(loading);
        optrace_wait_stream(CURRENT, loader);
        for (int k = 0; k < LENGTH; k++)
            data[k] = (float)i;
        optrace_write(batch, data, BYTES);
        optrace_copy(total, optrace_add(total, start));
        optrace_exit(arena);
    }
    sem_post(&go);
    expect(holds(total, BATCHES * (BATCHES + 1.0F) / 2), "and of blocks and uploads");
    free(data);
}

int main(void)
{
    start_on_device();
    sem_init(&go, 0, 0);
    waiter = optrace_define_host_function("wait_for_main()", wait_for_main, NULL);
    counter = optrace_define_host_function("count_call()", count_call, NULL);
    optrace_scope arena = optrace_enter_arena();
    if (strncmp(optrace_device_name(), "cuda", strlen("cuda")) == 0) {
        tap_skip("CUDA's driver itself blocks the caller of a stream that holds 1,000 commands");
    } else {
        test_many_commands();
        test_many_host_functions();
    }
    test_much_memory();
    optrace_exit(arena);
    return tap_done();
}
