/* Runs a program under the OpenCL layer, and stays out of its way until it has ended. */
#include "watch.h"

#include "core/arithmetic.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PRELOAD_FILE "optrace-preload.so"

/* Loading a driver takes longer than the least pause between two looks at the processes. */
enum { LEAST_PAUSE_NANOSECONDS = 2 * 1000 * 1000, PAUSE_PER_LOOK = 30, AGE_PER_PAUSE = 100 };

/* For processes that outlive the program. A server among them might never end. */
#define GRACE_NANOSECONDS INT64_C(2000000000)

static bool complain(const char *what, const char *subject)
{
    fprintf(stderr, "optrace: error: %s '%s': %s\n", what, subject, strerror(errno));
    return false;
}

/* Near the command comes first, so that a build tree or a moved installation finds its own. */
static bool find_library(const char *name, char found[PATH_MAX])
{
    static const char *const near[] = {"layer/.libs", "../layer/.libs", "layer", "../layer",
                                       "../lib/liboptrace"};
    char command[PATH_MAX], path[PATH_MAX + 64];
    char *slash = realpath("/proc/self/exe", command) ? strrchr(command, '/') : NULL;
    for (size_t i = 0; slash && i < COUNT_OF(near); i++) {
        snprintf(path, sizeof path, "%.*s/%s/%s", (int)(slash - command), command, near[i], name);
        if (realpath(path, found))
            return true;
    }
    snprintf(path, sizeof path, "%s/%s", LAYER_FOLDER, name);
    if (realpath(path, found))
        return true;
    complain("cannot find the layer", path);
    fputs("  hint: it is built only with OpenCL, and with headers that have CL/cl_layer.h\n",
          stderr);
    return false;
}

static bool add_to_list(const char *variable, const char *item)
{
    const char *others = getenv(variable);
    if (others && strstr(others, item))
        return true;
    struct text list = {0};
    ot_text_printf(&list, "%s%s%s", others ? others : "", others && *others ? ":" : "", item);
    bool ok = !list.failed && setenv(variable, ot_text_string(&list), 1) == 0;
    ot_text_release(&list);
    return ok || complain("cannot set", variable);
}

static bool set_flag(const char *variable, bool is_set)
{
    return (is_set ? setenv(variable, "1", 1) : unsetenv(variable)) == 0 ||
           complain("cannot set", variable);
}

/* LD_PRELOAD cannot hold a path with a space, so such a one goes by a link in the folder. */
static bool preload(const char *folder)
{
    char library[PATH_MAX], link[PATH_MAX + 32];
    snprintf(link, sizeof link, "%s/" PRELOAD_FILE, folder);
    if (!find_library(PRELOAD_FILE, library))
        return false;
    bool is_plain = !strpbrk(library, " :");
    if (!is_plain && (strpbrk(link, " :") || symlink(library, link) != 0))
        return true;
    return add_to_list("LD_PRELOAD", is_plain ? library : link) &&
           add_to_list("ASAN_OPTIONS", "verify_asan_link_order=0");
}

/* A kernel that comes from a cache of binaries has no source to analyse. */
static bool switch_off_binary_caches(void)
{
    return (setenv("PYOPENCL_NO_CACHE", "1", 0) == 0 &&
            setenv("OPENCV_OPENCL_CACHE_ENABLE", "0", 0) == 0) ||
           complain("cannot set", "the environment");
}

/* The loader calls the last of its layers first, so ours sees the program's own calls. */
static bool load_layer(const char *folder, const struct options *options)
{
    char layer[PATH_MAX];
    return find_library(LAYER_FILE, layer) && add_to_list("OPENCL_LAYERS", layer) &&
           switch_off_binary_caches() && set_flag(CHANNEL_REPAIR, options->repair) &&
           set_flag(CHANNEL_LIST_ALL, options->new_suppressions) &&
           set_flag(CHANNEL_NO_GUARD, options->no_page_guard) &&
           (options->no_page_guard || preload(folder));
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

static int64_t own_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Gives the pause until the next look, which in a long run keeps them to a small share of its time.
 */
static struct timespec look_at_processes(struct census *census, int64_t *age)
{
    int64_t before = own_nanoseconds();
    take_census(census);
    int64_t pause = LEAST_PAUSE_NANOSECONDS +
                    min_i64(PAUSE_PER_LOOK * (own_nanoseconds() - before), *age / AGE_PER_PAUSE);
    *age += pause;
    return (struct timespec){pause / 1000000000, pause % 1000000000};
}

/* Gives whether any process is left. Once the child has ended, it sets `outcome` and zeroes
 * `child`. */
static bool reap(pid_t *child, int *outcome)
{
    int status = 0;
    pid_t ended;
    while ((ended = waitpid(-1, &status, WNOHANG)) > 0) {
        if (ended == *child) {
            *outcome = status;
            *child = 0;
        }
    }
    return ended == 0;
}

/* A signal from the terminal reaches the program by itself. One from a process is passed on. */
static int wait_for(pid_t child, const sigset_t *signals, struct census *census)
{
    int outcome = 0;
    int64_t age = 0, age_at_end = 0;
    while (reap(&child, &outcome) && (child || age - age_at_end < GRACE_NANOSECONDS)) {
        siginfo_t info;
        struct timespec pause = look_at_processes(census, &age);
        age_at_end = child ? age : age_at_end;
        int number = sigtimedwait(signals, &info, &pause);
        bool is_sent = number > 0 && info.si_code <= 0 && info.si_pid != child;
        if (child && number != SIGCHLD && (is_sent || (number == SIGHUP && getsid(0) == getpid())))
            kill(child, number);
    }
    take_last_census(census);
    return outcome;
}

static bool run(char **words, int *outcome, struct census *census)
{
    static const int passed[] = {SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1,
                                 SIGUSR2, SIGALRM, SIGWINCH, SIGCHLD};
    sigset_t signals, before;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(passed); i++)
        sigaddset(&signals, passed[i]);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* so that a process stays in sight when its parent ends */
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
    *outcome = wait_for(child, &signals, census);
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
    char folder[PATH_MAX];
    struct census census = {0};
    struct suppressions suppressions;
    enum exit_status status = EXIT_BAD_INPUT;
    int outcome = 0;
    if (load_suppressions(&suppressions, options->suppressions) && make_folder(folder)) {
        if (load_layer(folder, options) && pass_suppressions(&suppressions, folder) &&
            stage_files(folder, options) && run(options->watched, &outcome, &census)) {
            bool is_published = publish_files(folder, options);
            status = report_watch(folder, options, &suppressions, &census);
            if (!is_published && status == EXIT_FINE)
                status = EXIT_BAD_INPUT;
        }
        remove_folder(folder);
    }
    release_census(&census);
    release_suppressions(&suppressions);
    return status == EXIT_FINE ? end_like(outcome) : (int)status;
}
