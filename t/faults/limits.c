/* Each limit of the library can be reached. Past it the refusal names it, and the library goes on.
 * All of that fits in 1 GiB more than the process has once its device is open. */
#include "conformance/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { STREAMS = 4096, SCOPES = 1 << 16 };

/* A driver and a sanitizer reserve address space by the number of cores, and use little of it. */
static bool cap_memory(void)
{
    char pages[32] = "";
    FILE *sizes = fopen("/proc/self/statm", "re");
    if (sizes && fgets(pages, sizeof pages, sizes))
        fclose(sizes);
    rlim_t bytes = strtoul(pages, NULL, 10) * (rlim_t)getpagesize() + (1U << 30);
    return *pages && setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}) == 0;
}

static void test_shapes(void)
{
    optrace_scope fake = optrace_enter_fake();
    optrace_tensor most = optrace_empty(OPTRACE_F64, SHAPE(128, 128, 128, 128, 128, 128, 128, 128));
    expect(optrace_numel(most) == INT64_C(1) << 56, "a tensor may have 8 axes and 2^56 elements");
    optrace_unsqueeze(most, 0);
    expect_error("limit", "limit of 8", "but no more axes");
    optrace_cat(2, (optrace_tensor[]){most, most}, 0);
    expect_error("limit", "limit of 2^56 elements", "and no more elements");
    optrace_exit(fake);
}

static void test_scopes(void)
{
    static optrace_scope scopes[SCOPES];
    int count = 0;
    while (count < SCOPES - 1 && (scopes[count] = optrace_enter_arena()).id)
        count++;
    expect(count == SCOPES - 1, "scopes nest 65,536 deep");
    optrace_enter_trace("one too many");
    expect_error("limit", "limit of 65536 nested scopes", "but no deeper");
    while (count)
        optrace_exit(scopes[--count]);
}

static void test_streams(void)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_event event = optrace_new_event();
    optrace_stream last = {0};
    for (int i = 1; i < STREAMS; i++)
        optrace_record_event(event, last = optrace_new_stream());
    expect(true, "4,096 streams can be in use");
    optrace_stream another = optrace_new_stream();
    optrace_record_event(event, another);
    expect_error("limit", "limit of 4096 streams", "but no more");
    optrace_free_stream(last);
    expect(holds_on(another, vector(1), 1), "until one is freed");
    optrace_exit(arena);
}

static void test_memory(void)
{
    optrace_tensor large = optrace_empty(OPTRACE_U8, SHAPE(INT64_C(3) << 29));
    optrace_write(optrace_narrow(large, 0, 0, 1), "", 1);
    if (optrace_error())
        expect_error("out_of_device_memory", "1610612736", "a tensor past the cap is refused");
    else
        tap_skip("the device has memory of its own");
    optrace_free(large);
}

int main(void)
{
    start_on_device();
    optrace_set_race_handler(ignore_race, NULL);
    optrace_scope arena = optrace_enter_arena();
    bool is_capped = holds(vector(1), 1) && cap_memory();
    expect(is_capped, "the memory is capped");
    test_shapes();
    test_scopes();
    test_streams();
    test_memory();
    expect(holds(vector(2), 2), "the library still works");
    optrace_exit(arena);
    return tap_done();
}
