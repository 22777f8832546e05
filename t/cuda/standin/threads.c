/* Runs a grid, a block at a time. A thread keeps its fiber only while it waits at a barrier or a
 * shuffle. Each warp runs as far ahead as it can, so that a missing barrier shows. */
#include "standin.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { WARP = 32, MAX_THREADS = 1024, STACK_BYTES = 256 << 10, GUARD_BYTES = 64 << 10 };

/* swapcontext makes a system call each time. The builtins make none. */
#if defined __x86_64__ && !defined __SANITIZE_ADDRESS__ && !defined __SANITIZE_THREAD__
#define HAVE_QUICK_SWITCH
#endif

struct fiber {
    ucontext_t context;
    void *registers[5];
    bool has_run;
    struct fiber *next_spare;
};

enum state { NOT_STARTED, RUNNING, AT_SHUFFLE, AT_BARRIER, EXITED };

static struct thread {
    enum state state;
    unsigned shuffles;
    struct fiber *fiber;
    unsigned long offered[2]; /* a lane may be one shuffle ahead of those that read from it */
} threads[MAX_THREADS];

static struct fiber scheduler, *spare;
static const struct standin_kernel *running;
static unsigned current, last_of_warp, direction;

#ifdef HAVE_QUICK_SWITCH
__attribute__((noinline)) static void resume(struct fiber *to)
{
    if (to->has_run)
        __builtin_longjmp(to->registers, 1);
    setcontext(&to->context);
}

__attribute__((noinline)) static void switch_fiber(struct fiber *from, struct fiber *to)
{
    from->has_run = true;
    if (!__builtin_setjmp(from->registers))
        resume(to);
}
#else
static void switch_fiber(struct fiber *from, struct fiber *to)
{
    swapcontext(&from->context, &to->context);
}
#endif

/* Goes on to the warp's next thread without a switch, if that has not started. */
static void fiber_main(void)
{
    for (;;) {
        struct fiber *self = threads[current].fiber;
        running->run_thread(current);
        threads[current].state = EXITED;
        if (current != last_of_warp && threads[current + direction].state == NOT_STARTED) {
            current += direction;
            threads[current] = (struct thread){.state = RUNNING, .fiber = self};
            continue;
        }
        self->next_spare = spare;
        spare = self;
        switch_fiber(self, &scheduler);
    }
}

static struct fiber *new_fiber(void)
{
    struct fiber *fiber = standin_alloc(sizeof *fiber);
    char *stack = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED || mprotect(stack, GUARD_BYTES, PROT_NONE) != 0 ||
        getcontext(&fiber->context) != 0)
        abort();
    /* Stacks that all ended at the same place in a page would share a few lines of the cache. */
    static size_t stagger;
    stagger = (stagger + 320) % 4096;
    fiber->context.uc_stack =
        (stack_t){.ss_sp = stack + GUARD_BYTES, .ss_size = STACK_BYTES - stagger};
    makecontext(&fiber->context, fiber_main, 0);
    return fiber;
}

static void pause_thread(enum state state)
{
    threads[current].state = state;
    switch_fiber(threads[current].fiber, &scheduler);
}

static void barrier(void)
{
    if (!standin.drops_barriers)
        pause_thread(AT_BARRIER);
}

static unsigned long shuffle_xor(unsigned mask, unsigned long bits, unsigned distance)
{
    if (mask != UINT32_MAX || distance >= WARP)
        standin_fault("only shuffles across a whole warp are modelled");
    unsigned turn = threads[current].shuffles++ % 2;
    threads[current].offered[turn] = bits;
    pause_thread(AT_SHUFFLE);
    return threads[current ^ (distance % WARP)].offered[turn];
}

static void run_each_lane(unsigned first, unsigned count, bool backwards)
{
    direction = backwards ? -1U : 1;
    last_of_warp = backwards ? first : first + count - 1;
    for (current = backwards ? first + count - 1 : first;; current += direction) {
        struct thread *thread = &threads[current];
        if (thread->state == NOT_STARTED) {
            *thread = (struct thread){.fiber = spare ? spare : new_fiber()};
            spare = thread->fiber->next_spare;
        }
        thread->state = RUNNING;
        switch_fiber(&scheduler, thread->fiber);
        if (current == last_of_warp)
            return;
    }
}

/* Gives the state that all its lanes end in. */
static enum state run_warp(unsigned first, unsigned count)
{
    bool backwards = standin_random(2);
    enum state state;
    do {
        run_each_lane(first, count, backwards);
        state = threads[first].state;
        for (unsigned i = first; i < first + count; i++)
            if (threads[i].state != state || (state == AT_SHUFFLE && count < WARP))
                standin_fault("not all of a warp's lanes reach a barrier or a shuffle");
    } while (state == AT_SHUFFLE && !standin.sticky);
    return state;
}

static void run_block(unsigned count)
{
    unsigned warps = (count + WARP - 1) / WARP, exited = 0;
    for (unsigned i = 0; i < count; i++)
        threads[i].state = NOT_STARTED;
    while (!exited && !standin.sticky) {
        unsigned start = standin_random(warps), step = standin_random(2) ? 1 : warps - 1;
        for (unsigned i = 0; i < warps && !standin.sticky; i++) {
            unsigned first = (start + i * step) % warps * WARP;
            exited += run_warp(first, count - first < WARP ? count - first : WARP) == EXITED;
        }
    }
    if (exited != warps)
        standin_fault("not all of a block's threads reach a barrier");
}

void standin_run_grid(const struct standin_kernel *kernel, void *const *arguments,
                      struct standin_extent blocks, struct standin_extent threads_per_block,
                      unsigned shared_bytes)
{
    static const struct standin_services services = {barrier, shuffle_xor, standin_fault};
    bool backwards = standin_random(2);
    running = kernel;
    unsigned long count = (unsigned long)blocks.x * blocks.y * blocks.z;
    for (unsigned long i = 0; i < count && !standin.sticky; i++) {
        struct standin_block block = {&services, arguments,         backwards ? count - 1 - i : i,
                                      blocks,    threads_per_block, shared_bytes};
        kernel->begin_block(&block);
        run_block(threads_per_block.x * threads_per_block.y * threads_per_block.z);
    }
}
