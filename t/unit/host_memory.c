/* Makes the library's Nth allocation fail, once or from then on, for rising N. The program must
 * give its right result or an error that says so, and the library must work afterwards. */
#include "conformance/support.h"

/* The linker sends the library's allocations here. */
void *failing_malloc(size_t bytes) __asm__("__wrap_malloc");
void *failing_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *failing_realloc(void *memory, size_t bytes) __asm__("__wrap_realloc");
void *real_malloc(size_t bytes) __asm__("__real_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *real_realloc(void *memory, size_t bytes) __asm__("__real_realloc");

static _Thread_local struct {
    int64_t made, first_failure, last_failure;
} allocations;

static bool fails(void)
{
    allocations.made++;
    return allocations.first_failure <= allocations.made &&
           allocations.made <= allocations.last_failure;
}

void *failing_malloc(size_t bytes)
{
    return fails() ? NULL : real_malloc(bytes);
}

void *failing_calloc(size_t count, size_t size)
{
    return fails() ? NULL : real_calloc(count, size);
}

void *failing_realloc(void *memory, size_t bytes)
{
    return fails() ? NULL : real_realloc(memory, bytes);
}

/* Each run has a scratch tensor of a new size, so that its plan is compiled afresh. */
static bool run_program(void)
{
    static int64_t runs;
    optrace_scope arena = optrace_enter_arena();
    optrace_stream side = optrace_new_stream();
    optrace_event event = optrace_new_event();
    optrace_tensor x = vector(2);
    optrace_set_name(x, "x");
    optrace_record_stream(x, side);

    optrace_scope trace = optrace_enter_trace("sweep");
    optrace_empty(OPTRACE_U8, SHAPE(++runs));
    optrace_tensor y = optrace_mul(x, optrace_sum(x, 0));
    optrace_scope parallel = optrace_enter_parallel();
    put_on(side, x, 3);
    optrace_record_event(event, side);
    optrace_exit(parallel);
    optrace_tensor z = optrace_keep(optrace_add(x, y));
    optrace_exit(trace);

    bool right = holds_on(side, z, 3 + 2 * 2 * LENGTH); /* a race, which is repaired */
    optrace_event_synchronize(event);
    optrace_exit(arena);
    return right;
}

static void sweep(bool keeps_failing)
{
    bool passed = run_program(), met_failure = true;
    int64_t first = 0;
    while (passed && met_failure) {
        allocations.made = 0;
        allocations.first_failure = ++first;
        allocations.last_failure = keeps_failing ? INT64_MAX : first;
        bool right = run_program();
        allocations.last_failure = 0;
        met_failure = allocations.made >= first;
        passed = optrace_error() ? took_error("out_of_host_memory") : right;
        passed = passed && run_program();
        optrace_device_synchronize();
    }
    optrace_empty_cache();
    expect(passed && first > 100 && optrace_counter("held_bytes") == 0,
           "each of %d allocations may fail, %s", (int)first,
           keeps_failing ? "and all after it" : "alone");
}

int main(void)
{
    start_on_device();
    optrace_set_race_handler(ignore_race, NULL);
    sweep(false);
    sweep(true);
    return tap_done();
}
