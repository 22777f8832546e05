/* Runs a program under the OpenCL layer, and stays out of its way until it has ended. */
#include "watch.h"

#include "layer/channel.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define LAYER_FILE "optrace-layer.so"

static bool complain(const char *what, const char *subject)
{
    fprintf(stderr, "optrace: error: %s '%s': %s\n", what, subject, strerror(errno));
    return false;
}

/* Near the command comes first, so that a build tree or a moved installation finds its own. */
static bool find_layer(char found[PATH_MAX])
{
    static const char *const near[] = {"layer/.libs", "../layer/.libs", "../lib/liboptrace"};
    char command[PATH_MAX], path[PATH_MAX + 64];
    char *slash = realpath("/proc/self/exe", command) ? strrchr(command, '/') : NULL;
    for (size_t i = 0; slash && i < COUNT_OF(near); i++) {
        snprintf(path, sizeof path, "%.*s/%s/" LAYER_FILE, (int)(slash - command), command,
                 near[i]);
        if (realpath(path, found))
            return true;
    }
    if (realpath(LAYER_FOLDER "/" LAYER_FILE, found))
        return true;
    complain("cannot find the layer", LAYER_FOLDER "/" LAYER_FILE);
    fputs("  hint: it is built only with OpenCL, and with headers that have CL/cl_layer.h\n",
          stderr);
    return false;
}

/* The loader calls the last of its layers first, so ours sees the program's own calls. */
static bool load_layer(const char *layer)
{
    const char *others = getenv("OPENCL_LAYERS");
    struct text list = {0};
    if (others && *others && !strstr(others, layer))
        ot_text_printf(&list, "%s:", others);
    ot_text_add(&list, others && strstr(others, layer) ? others : layer);
    bool ok = !list.failed && setenv("OPENCL_LAYERS", ot_text_string(&list), 1) == 0;
    ot_text_release(&list);
    return ok || complain("cannot set", "OPENCL_LAYERS");
}

static bool make_folder(char folder[PATH_MAX])
{
    const char *parent = getenv("TMPDIR");
    snprintf(folder, PATH_MAX, "%s/optrace-XXXXXX", parent && *parent == '/' ? parent : "/tmp");
    return (mkdtemp(folder) && setenv(CHANNEL_FOLDER, folder, 1) == 0) ||
           complain("cannot make the folder", folder);
}

static void remove_folder(const char *folder)
{
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        unlinkat(dirfd(listing), entry->d_name, 0);
    if (listing)
        closedir(listing);
    rmdir(folder);
}

/* A signal from the terminal reaches the program by itself. One from a process is passed on. */
static int wait_for(pid_t child, const sigset_t *signals)
{
    int outcome = 0;
    while (waitpid(child, &outcome, WNOHANG) == 0) {
        siginfo_t info;
        int number = sigwaitinfo(signals, &info);
        bool is_sent = number > 0 && info.si_code <= 0 && info.si_pid != child;
        if (number != SIGCHLD && (is_sent || (number == SIGHUP && getsid(0) == getpid())))
            kill(child, number);
    }
    return outcome;
}

static bool run(char **words, int *outcome)
{
    static const int passed[] = {SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1,
                                 SIGUSR2, SIGALRM, SIGWINCH, SIGCHLD};
    sigset_t signals, before;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(passed); i++)
        sigaddset(&signals, passed[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &before);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &before);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    pid_t child = 0;
    int error = posix_spawnp(&child, words[0], NULL, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    errno = error;
    if (error)
        return complain("cannot run", words[0]);
    *outcome = wait_for(child, &signals);
    return true;
}

/* Ends as the program did, but leaves no second core file. */
static int end_like(int outcome)
{
    if (!WIFSIGNALED(outcome))
        return WEXITSTATUS(outcome);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, WTERMSIG(outcome));
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(WTERMSIG(outcome), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
    raise(WTERMSIG(outcome));
    return 128 + WTERMSIG(outcome);
}

int watch_program(const struct options *options)
{
    char layer[PATH_MAX], folder[PATH_MAX];
    struct suppressions suppressions;
    enum exit_status status = EXIT_BAD_INPUT;
    int outcome = 0;
    if (load_suppressions(&suppressions, options->suppressions) && find_layer(layer) &&
        load_layer(layer) &&
        (options->repair ? setenv(CHANNEL_REPAIR, "1", 1) : unsetenv(CHANNEL_REPAIR)) == 0 &&
        make_folder(folder)) {
        if (stage_files(folder, options) && run(options->watched, &outcome)) {
            bool is_published = publish_files(folder, options);
            status = report_watch(folder, options, &suppressions);
            if (!is_published && status == EXIT_FINE)
                status = EXIT_BAD_INPUT;
        }
        remove_folder(folder);
    }
    release_suppressions(&suppressions);
    return status == EXIT_FINE ? end_like(outcome) : (int)status;
}
