/* Kernels, and the loop shapes that tuning has chosen, are kept on disk from one process to the
 * next. A damaged entry is built again. */
#include "conformance/process.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char folder[PATH_MAX / 2];

/* Gives one program of two kernels, since a kernel holds the ops of one stream. */
static int compute(void)
{
    optrace_scope trace = optrace_enter_trace("two kernels");
    optrace_tensor negative = optrace_neg(vector(3));
    optrace_scope parallel = optrace_enter_parallel();
    optrace_fork(CURRENT, optrace_new_stream());
    optrace_tensor square = optrace_keep(optrace_square(negative));
    optrace_exit(parallel);
    optrace_exit(trace);
    bool right = holds(square, 9);
    optrace_free(square);
    return right;
}

/* Gives the number of kernels that they build in all, or 0 if one is wrong. */
static int compute_in_eight_processes(void)
{
    enum { WRONG = 100 };
    for (int i = 0; i < 8; i++)
        if (fork() == 0)
            exit(compute() ? (int)counts_now().built : WRONG);
    int built = 0;
    for (int status; wait(&status) > 0;)
        built += WIFEXITED(status) ? WEXITSTATUS(status) : WRONG;
    return built < WRONG ? built : 0;
}

static void expect_builds(int64_t kernels, const char *name)
{
    struct outcome outcome = run_process("OPTRACE_CACHE_DIR", folder, compute);
    expect_outcome(&outcome, outcome.answer && outcome.counts.built == kernels, name);
}

/* Large enough to be tuned, and in place, so that a trial on the real data would show. */
static int compute_tuned(void)
{
    enum { SIDE = 384 };
    static float host[SIDE][SIDE];
    setenv("OPTRACE_TUNE", "1", 1);
    setenv("OPTRACE_LOG", "kernels", 1);
    for (int i = 0; i < SIDE * SIDE; i++)
        host[i / SIDE][i % SIDE] = (float)i;
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor a = optrace_empty(OPTRACE_F32, SHAPE(SIDE, SIDE));
    optrace_tensor sum = optrace_empty(OPTRACE_F32, SHAPE(SIDE, SIDE));
    optrace_write(a, host, sizeof host);
    optrace_write(sum, host, sizeof host);
    optrace_scope trace = optrace_enter_trace("tuned");
    optrace_copy(sum, optrace_add(sum, optrace_transpose(a, 0, 1)));
    optrace_exit(trace);
    bool right = optrace_read(sum, host, sizeof host) == OPTRACE_OK;
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < SIDE; column++)
            right &= host[row][column] == (float)((row + column) * (SIDE + 1));
    optrace_exit(arena);
    return right;
}

static int compute_deterministically(void)
{
    setenv("OPTRACE_TUNE", "1", 1); /* before the library's first call */
    optrace_scope deterministic = optrace_enter_deterministic(true);
    int right = compute_tuned();
    optrace_exit(deterministic);
    return right;
}

static void test_tuning(void)
{
    snprintf(folder, sizeof folder, "%s/tuned", scratch_folder());
    struct outcome outcome = run_process("OPTRACE_CACHE_DIR", folder, compute_deterministically);
    expect_outcome(&outcome, outcome.answer && outcome.counts.built == 1,
                   "a deterministic trace is not tuned");
    outcome = run_process("OPTRACE_CACHE_DIR", folder, compute_tuned);
    expect_outcome(&outcome, outcome.answer && outcome.counts.built > 0,
                   "another tries more loop shapes, and leaves the program's data alone");
    outcome = run_process("OPTRACE_CACHE_DIR", folder, compute_tuned);
    expect_outcome(&outcome, outcome.answer && !*outcome.printed,
                   "the next process builds and times nothing");
}

static bool flip_a_byte(int file, off_t size)
{
    /* Entries may be links to one file, so a second call must not undo the first. */
    unsigned char byte = 0;
    bool ok = pread(file, &byte, 1, size / 2) == 1;
    byte++;
    return ok && pwrite(file, &byte, 1, size / 2) == 1;
}

static bool cut_short(int file, off_t size)
{
    return ftruncate(file, size / 2) == 0;
}

static bool empty(int file, off_t size)
{
    (void)size;
    return ftruncate(file, 0) == 0;
}

static bool damage_entries(bool (*damage)(int file, off_t size))
{
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/*", folder);
    glob_t entries = {0};
    bool ok = glob(pattern, 0, NULL, &entries) == 0;
    for (size_t i = 0; ok && i < entries.gl_pathc; i++) {
        int file = open(entries.gl_pathv[i], O_RDWR | O_CLOEXEC);
        ok = file >= 0 && damage(file, lseek(file, 0, SEEK_END)) && close(file) == 0;
    }
    globfree(&entries);
    return ok;
}

int main(void)
{
    static const struct {
        bool (*damage)(int file, off_t size);
        const char *name;
    } damages[] = {{flip_a_byte, "entries with one wrong byte are built again"},
                   {cut_short, "so are entries that are cut short"},
                   {empty, "and empty ones"}};
    start_parent();
    snprintf(folder, sizeof folder, "%s/made/on demand", scratch_folder());
    expect_builds(2, "the first process makes the folder and builds its kernels");
    expect_builds(0, "the second builds none");
    for (int i = 0; i < LIST_LENGTH(damages); i++)
        expect_builds(damage_entries(damages[i].damage) ? 2 : -1, damages[i].name);
    expect_builds(0, "the new entries have replaced the damaged ones");

    snprintf(folder, sizeof folder, "%s/shared", scratch_folder());
    struct outcome outcome = run_process("OPTRACE_CACHE_DIR", folder, compute_in_eight_processes);
    expect_outcome(&outcome, outcome.answer == 2,
                   "of eight processes at once, one builds each kernel");
    expect_builds(0, "and what they leave is whole");

    outcome = run_process("OPTRACE_CACHE_DIR", "/dev/null/kernels", compute);
    expect_outcome(&outcome, outcome.answer && strstr(outcome.printed, "OPTRACE_CACHE_DIR"),
                   "a folder that cannot be made costs a warning, and no more");
    test_tuning();
    return tap_done();
}
