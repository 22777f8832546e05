/* Makes the Nth host allocation fail, and the Nth call into the driver, alone or with all after it,
 * for rising N until a run meets no fault. Each run must end in a right result or a clear error,
 * the library must work afterwards, and it must leak neither device memory nor OpenCL objects.
 * LeakSanitizer, in .ci/sanitize, looks after the host's memory. */
#include "conformance/process.h"
#include "faults/injection.h"
#include "faults/scenes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ROUNDS = 4 };

enum verdict { WRONG, SURVIVED, MET_NO_FAULT };

static const char *const source_names[] = {"allocations", "driver calls"};
static int64_t fault_count;

static bool play(const struct scene *scene)
{
    optrace_scope arena = optrace_enter_arena();
    bool right = scene->play();
    optrace_exit(arena);
    return right;
}

static bool fits_the_fault(const optrace_diagnostic *error, struct fault fault)
{
    if (fault.source == HOST_MEMORY)
        return strcmp(error->kind, "out_of_host_memory") == 0;
    return error->status == OPTRACE_ERROR_DEVICE || error->status == OPTRACE_ERROR_MEMORY ||
           error->status == OPTRACE_ERROR_NO_DEVICE;
}

static enum verdict refute(struct fault fault, const char *call, const char *what)
{
    fprintf(stderr, "# when call %d, %s, fails: %s (%s)\n", (int)fault.first, call ? call : "none",
            what, optrace_error() ? optrace_error()->message : "no error");
    optrace_clear_error();
    return WRONG;
}

static enum verdict play_with_fault(const struct scene *scene, struct fault fault, bool plays_again)
{
    inject(fault);
    bool right = play(scene);
    const char *call = stop_injecting();
    const optrace_diagnostic *error = optrace_error();
    if (error ? !call || !fits_the_fault(error, fault) || !*error->message : !right)
        return refute(fault, call, "the run ends badly");
    optrace_clear_error();
    if (scene->leaves_things_right && !scene->leaves_things_right())
        return refute(fault, call, "what the run leaves is wrong");
    if (plays_again && (!play(scene) || optrace_error()))
        return refute(fault, call, "the next run is wrong");
    fault_count += call != NULL;
    return call ? SURVIVED : MET_NO_FAULT;
}

struct holdings {
    int64_t bytes, objects;
};

static struct holdings holdings_at_rest(void)
{
    optrace_device_synchronize();
    optrace_empty_cache();
    return (struct holdings){optrace_counter("held_bytes"), driver_objects()};
}

static bool sweep(const struct scene *scene, struct fault fault, bool plays_again, int *count)
{
    enum verdict verdict = SURVIVED;
    for (*count = -1; verdict == SURVIVED; ++*count) {
        fault.first++;
        verdict = play_with_fault(scene, fault, plays_again);
        holdings_at_rest();
    }
    return verdict == MET_NO_FAULT;
}

static void test_scene(const struct scene *scene)
{
    /* With no whole run between, faults reach what is made only once, such as kernels. */
    int count;
    bool passed = true;
    for (enum fault_source source = HOST_MEMORY; source <= DRIVER; source++)
        passed = sweep(scene, (struct fault){.source = source}, false, &count) && passed;
    expect(passed, "%s: it comes through faults from its first run on", scene->name);

    /* A stream may keep a fence or two from one round, but a leak comes again in each. */
    int counts[DRIVER + 1] = {0};
    bool leaks = true;
    for (int round = 0; passed && leaks && round < MAX_ROUNDS; round++) {
        struct holdings before = holdings_at_rest();
        for (enum fault_source source = HOST_MEMORY; source <= DRIVER; source++)
            passed = sweep(scene, (struct fault){.source = source, .stays = true}, true, &count) &&
                     sweep(scene, (struct fault){.source = source}, true, &counts[source]) &&
                     passed;
        struct holdings after = holdings_at_rest();
        leaks = after.bytes > before.bytes || after.objects > before.objects;
    }
    expect(passed, "%s: each of %d allocations and %d driver calls may fail", scene->name,
           counts[HOST_MEMORY], counts[DRIVER]);
    expect(!passed || !leaks, "%s: nothing is leaked", scene->name);
}

static struct fault next_fault;

static int play_in_new_process(void)
{
    return play_with_fault(&scenes[0], next_fault, true);
}

/* A process is dear, so only OPTRACE_TEST_ALL=1 tries every N. */
static void test_new_processes(enum fault_source source)
{
    int step = getenv("OPTRACE_TEST_ALL") ? 1 : 5, count = -1;
    struct outcome outcome = {.ended_well = true, .answer = SURVIVED};
    for (; outcome.ended_well && outcome.answer == SURVIVED; count++) {
        next_fault = (struct fault){.source = source, .first = 1 + (int64_t)(count + 1) * step};
        outcome = run_process(NULL, NULL, play_in_new_process);
    }
    char name[128];
    snprintf(name, sizeof name, "%d of a new process's %s may fail", count, source_names[source]);
    expect_outcome(&outcome, outcome.answer == MET_NO_FAULT, name);
    fault_count += count;
}

static void test_survived(const char *opencl_call, const char *cuda_call, const char *name)
{
    optrace_empty_cache();
    inject((struct fault){
        .source = DRIVER, .first = 1, .only = is_on_cuda() ? cuda_call : opencl_call});
    bool right = play(&scenes[0]);
    expect(stop_injecting() && right, "%s", name);
}

int main(void)
{
    setenv("POCL_DEVICES", "pthread pthread", 0);
    setenv("STANDIN_CUDA_DEVICES", "2", 0);
    start_parent();
    test_new_processes(HOST_MEMORY);
    test_new_processes(DRIVER);

    prepare_scenes();
    has_second_device = optrace_device_count(is_on_cuda() ? "cuda" : "opencl") > 1;
    test_survived("WithBinary", "ModuleLoad",
                  "a kept binary that the driver refuses is built again");
    test_survived("CreateBuffer", "MemAlloc", "a buffer that finds no room is asked for again");
    test_survived("NDRange", "LaunchKernel", "so is a launch, where a driver allocates only then");
    for (const struct scene *scene = scenes; scene->name; scene++)
        test_scene(scene);
    tap_note("%d faults were injected", (int)fault_count);
    return tap_done();
}
