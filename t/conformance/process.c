#include "conformance/process.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static char folder[PATH_MAX];
static pid_t parent;

static void bail_out(const char *call)
{
    printf("Bail out! %s failed\n", call);
    exit(1);
}

static void run_child(int (*body)(void), struct outcome *outcome)
{
    outcome->answer = body();
    const optrace_diagnostic *error = optrace_error();
    if (error) {
        snprintf(outcome->kind, sizeof outcome->kind, "%s", error->kind);
        snprintf(outcome->message, sizeof outcome->message, "%s; %s", error->message, error->hint);
    }
    outcome->counts = counts_now();
    exit(0);
}

struct outcome run_process(const char *variable, const char *value, int (*body)(void))
{
    struct outcome *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    FILE *out = tmpfile(), *err = tmpfile();
    pid_t child = shared != MAP_FAILED && out && err ? fork() : -1;
    if (child < 0)
        bail_out("starting a process");
    if (child == 0) {
        dup2(fileno(out), STDOUT_FILENO);
        dup2(fileno(err), STDERR_FILENO);
        prepare_process();
        if (variable)
            setenv(variable, value, 1);
        run_child(body, shared);
    }
    int status = -1;
    waitpid(child, &status, 0);
    struct outcome outcome = *shared;
    outcome.ended_well =
        status == 0 && pread(fileno(err), outcome.printed, sizeof outcome.printed - 1, 0) >= 0;
    outcome.wrote_stdout = lseek(fileno(out), 0, SEEK_END) != 0;
    munmap(shared, sizeof *shared);
    fclose(out);
    fclose(err);
    return outcome;
}

bool expect_outcome(const struct outcome *outcome, bool passed, const char *name)
{
    if (tap_ok(passed && outcome->ended_well && !*outcome->kind && !outcome->wrote_stdout, "%s",
               name))
        return true;
    fprintf(stderr, "answer %d; error '%s'; stderr:\n%s\n", outcome->answer, outcome->message,
            outcome->printed);
    return false;
}

static int open_device(void)
{
    return optrace_device_name() != NULL;
}

void start_parent(void)
{
    struct outcome outcome = run_process(NULL, NULL, open_device);
    if (strcmp(outcome.kind, "no_device") != 0)
        return;
    printf("1..0 # SKIP %s\n", outcome.message);
    exit(0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void remove_folder(void)
{
    if (getpid() == parent)
        nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_folder(void)
{
    if (*folder)
        return folder;
    const char *base = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/optrace-test-XXXXXX", base && *base ? base : "/tmp");
    parent = getpid();
    if (!mkdtemp(folder) || atexit(remove_folder) != 0)
        bail_out("making a scratch folder");
    return folder;
}
