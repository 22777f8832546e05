/* Seeded programs without a single wait, on windows of a wrapped buffer and of a host tensor,
 * against plain arrays. Every result must be that of the calls run one after another. */
#include "interop/driver.h"

#include "runtime/runtime.h"
#include "support/random.h"

#include <stdlib.h>
#include <string.h>

enum { PROGRAMS = 20, STEPS = 60, QUEUES = 3, FLOATS = 3 * LENGTH };

enum step {
    WRITE,
    READ,
    UPLOAD,
    DOWNLOAD,
    REFILL,
    LOOK,
    HOST_ADD,
    OWN_WRITE,
    OWN_READ,
    TRACE,
    DELAY,
    STEP_KINDS
};

static struct {
    void *queues[QUEUES], *buffer;
    optrace_tensor host;
    optrace_kernel add_one;
    optrace_scope trace;
    bool may_trace;
    float on_device[FLOATS], on_host[FLOATS];
} state;

static int add_one(const optrace_invocation *call)
{
    for (int i = 0; i < LENGTH; i++)
        ((float *)call->arguments[0].data)[i]++;
    return 0;
}

static void set_all(float *values, float value)
{
    for (int i = 0; values && i < LENGTH; i++)
        values[i] = value;
}

static bool are_equal(const float *got, const float *wanted)
{
    bool equal = got;
    for (int i = 0; got && i < LENGTH; i++)
        equal &= got[i] == wanted[i];
    return equal;
}

static bool take_step(enum step step, int64_t device_at, int64_t host_at, float value)
{
    float *on_device = state.on_device + device_at, *on_host = state.on_host + host_at,
          got[LENGTH] = {0};
    optrace_tensor x = wrap_vector(state.buffer, (size_t)device_at * sizeof(float));
    optrace_tensor h = optrace_narrow(state.host, 0, host_at, LENGTH);
    struct stretch lent = {0};
    if (step == OWN_WRITE || step == OWN_READ)
        lent = driver->lend(x, step == OWN_WRITE ? OPTRACE_ACCESS_WRITE : OPTRACE_ACCESS_READ);
    switch (step) {
    case WRITE:
        put(x, value);
        set_all(on_device, value);
        break;
    case OWN_WRITE:
        driver->put(driver->lend_queue(CURRENT), lent, value);
        set_all(on_device, value);
        break;
    case READ:
        return optrace_read(x, got, sizeof got) == OPTRACE_OK && are_equal(got, on_device);
    case OWN_READ:
        driver->get(driver->lend_queue(CURRENT), lent, got);
        return are_equal(got, on_device);
    case UPLOAD:
        optrace_copy(x, h);
        memcpy(on_device, on_host, VECTOR_BYTES);
        break;
    case DOWNLOAD:
        optrace_copy(h, x);
        memcpy(on_host, on_device, VECTOR_BYTES);
        break;
    case REFILL:
        set_all(optrace_host_data(h, OPTRACE_ACCESS_WRITE), value);
        set_all(on_host, value);
        break;
    case LOOK:
        return are_equal(optrace_host_data(h, OPTRACE_ACCESS_READ), on_host);
    case HOST_ADD:
        optrace_launch(state.add_one, 0, NULL, 1, &h);
        for (int i = 0; i < LENGTH; i++)
            on_host[i]++;
        break;
    default:
        break;
    }
    return true;
}

/* The queue and the window are wrapped for this step alone. */
static bool step_on(void *queue, enum step step, int64_t device_at, int64_t host_at, float value)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_scope scope = optrace_enter_stream(driver->wrap_queue(queue));
    bool right = take_step(step, device_at, host_at, value);
    optrace_exit(scope);
    optrace_exit(arena);
    return right;
}

static void end_trace(void)
{
    optrace_exit(state.trace);
    state.trace.id = 0;
}

static bool run_program(uint64_t seed)
{
    uint64_t random = seed;
    optrace_tensor lasting = seed % 2 ? wrap_vector(state.buffer, 0) : (optrace_tensor){0};
    bool right = true;
    for (int i = 0; right && !optrace_error() && i < STEPS; i++) {
        enum step step = (enum step)random_between(&random, 0, STEP_KINDS - 1);
        void *queue = state.queues[random_between(&random, 0, QUEUES - 1)];
        int64_t device_at = random_between(&random, 0, FLOATS - LENGTH);
        int64_t host_at = random_between(&random, 0, FLOATS - LENGTH);
        if (step == DELAY)
            delay_queue(queue);
        else if (step == TRACE && state.trace.id)
            end_trace();
        else if (step == TRACE && state.may_trace)
            state.trace = optrace_enter_trace("random");
        else
            right = step_on(queue, step, device_at, host_at, (float)(seed * STEPS) + (float)i);
    }
    end_trace();
    for (int at = 0; at < FLOATS; at += LENGTH)
        right = right && step_on(state.queues[0], READ, at, at, 0) &&
                step_on(state.queues[0], LOOK, at, at, 0);
    optrace_free(lasting);
    if (!right)
        tap_note("the seed %d gives a wrong value", (int)seed);
    return right;
}

/* Where a copy is a kernel, each trace would build a new one. */
static void run_programs(int count)
{
    state.may_trace = !ot_default_runtime.device->shares_host_memory;
    state.host = optrace_empty_host(OPTRACE_F32, SHAPE(FLOATS));
    for (int at = 0; at < FLOATS; at += LENGTH) {
        step_on(state.queues[0], WRITE, at, at, 0);
        step_on(state.queues[0], REFILL, at, at, 0);
    }
    struct counts before = counts_now();
    bool right = true;
    for (int seed = 1; right && seed <= count; seed++)
        right = run_program((uint64_t)seed);
    expect(right && counts_since(before).races > count,
           "%d racy programs give the right values, with %s", count,
           state.may_trace ? "transfers and traces" : "kernels on the host's memory");
    end_delays();
    optrace_device_synchronize();
    optrace_free(state.host);
    optrace_empty_cache();
}

int main(int argc, char **argv)
{
    int count = argc > 1 ? (int)strtol(argv[1], NULL, 10) : PROGRAMS;
    start_with_driver();
    driver->use_context(false);
    for (int i = 0; i < QUEUES; i++)
        state.queues[i] = driver->queue_new();
    state.buffer = driver->buffer_new(sizeof state.on_device);
    state.add_one = optrace_define_host_function("add_one(inout f32 x)", add_one, NULL);
    run_programs(count);
    if (ot_default_runtime.device->shares_host_memory) {
        ot_default_runtime.device->shares_host_memory = false;
        run_programs(count);
    }
    return tap_done();
}
