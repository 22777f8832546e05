#include "core/settings.h"

#include "core/c_locale.h"
#include "core/diagnostic.h"
#include "core/output_file.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *const policy_names[] = {"repair", "error", "warn", "off"};
static const char *const topic_names[] = {"kernels", "plans", "traces", "breaks", "recompiles"};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static struct settings settings;
static char complaint[256];

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void complain(const char *name, const char *wanted)
{
    snprintf(complaint, sizeof complaint, "%s is '%.80s', but must be %s", name, variable(name),
             wanted);
}

static int position_of(const char *word, size_t length, const char *const *names, int count)
{
    locale_t outer = ot_use_c_locale(); /* in Turkish, I is not the capital of i */
    while (count-- &&
           (strlen(names[count]) != length || strncasecmp(word, names[count], length) != 0))
        continue;
    uselocale(outer);
    return count;
}

/* The first name is the default. */
static int read_choice(const char *name, const char *const *names, int count, const char *wanted)
{
    const char *value = variable(name);
    int position = value ? position_of(value, strlen(value), names, count) : 0;
    if (position >= 0)
        return position;
    complain(name, wanted);
    return 0;
}

static bool read_switch(const char *name)
{
    static const char *const names[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};
    return read_choice(name, names, COUNT_OF(names), "0 or 1") % 2;
}

/* Gives whether it is set. */
static bool read_seed(const char *name, uint64_t *seed)
{
    const char *value = variable(name);
    if (!value)
        return false;
    char *end;
    errno = 0;
    *seed = strtoull(value, &end, 10);
    if (!*end && !errno)
        return true;
    complain(name, "a whole number, the seed");
    return false;
}

static void read_exit_wait(void)
{
    enum { USUAL_SECONDS = 20, MAX_DIGITS = 9 };
    const char *value = variable("OPTRACE_EXIT_WAIT");
    settings.exit_wait = USUAL_SECONDS;
    if (value && strlen(value) <= MAX_DIGITS && !value[strspn(value, "0123456789")])
        settings.exit_wait = (unsigned)strtoul(value, NULL, 10);
    else if (value)
        complain("OPTRACE_EXIT_WAIT", "a whole number of seconds");
}

/* An unknown topic only warns: it changes no result, and may belong to a later release. */
static void read_log_topics(void)
{
    for (const char *at = variable("OPTRACE_LOG"); at && *(at += strspn(at, ", "));) {
        size_t length = strcspn(at, ", ");
        int topic = position_of(at, length, topic_names, COUNT_OF(topic_names));
        if (topic >= 0)
            settings.log_topics |= 1U << topic;
        else
            ot_warn("OPTRACE_LOG has no topic '%.*s'; it has kernels, plans, traces, breaks and "
                    "recompiles",
                    (int)length, at);
        at += length;
    }
}

static void read_loops(void)
{
    /* The shapes are in the order of their bits. */
    static const char *const names[] = {"auto",    "gpu",   "narrow", "rows",
                                        "columns", "large", "cached"};
    for (const char *at = variable("OPTRACE_LOOPS"); at && *(at += strspn(at, ", "));) {
        size_t length = strcspn(at, ", ");
        int position = position_of(at, length, names, COUNT_OF(names));
        if (position < 0)
            complain("OPTRACE_LOOPS", "auto, or some of gpu, narrow, rows, columns, large, cached");
        settings.force_gpu_loops |= position == 1;
        settings.loop_shape |= position > 1 ? 1U << (position - 2) : 0;
        at += length;
    }
}

/* Gives null for a file that an earlier variable names, since each would replace the other's. */
static const char *read_output(const char *name, const char *earlier, const char *other_earlier)
{
    const char *path = variable(name), *others[] = {earlier, other_earlier};
    for (size_t i = 0; path && i < COUNT_OF(others); i++) {
        struct file_identity own, other;
        if (others[i] && ot_identify_output(path, &own) && ot_identify_output(others[i], &other) &&
            ot_is_same_file(&own, &other) && !(own.is_appended_to && other.is_appended_to)) {
            complain(name, "a file that no other OPTRACE_ variable names");
            return NULL;
        }
    }
    return path;
}

static void read_settings(void)
{
    settings.device = variable("OPTRACE_DEVICE");
    settings.cache_dir = variable("OPTRACE_CACHE_DIR");
    settings.race_log = variable("OPTRACE_RACE_LOG");
    settings.timeline = read_output("OPTRACE_TIMELINE", settings.race_log, NULL);
    settings.dump = read_output("OPTRACE_DUMP", settings.race_log, settings.timeline);
    settings.races = (optrace_race_policy)read_choice(
        "OPTRACE_RACES", policy_names, COUNT_OF(policy_names), "repair, error, warn or off");
    settings.eager = read_switch("OPTRACE_EAGER");
    settings.verify = read_switch("OPTRACE_VERIFY");
    settings.tune = read_switch("OPTRACE_TUNE");
    read_loops();
    settings.shake = read_seed("OPTRACE_SHAKE", &settings.shake_seed);
    settings.draws_schedules = read_seed("OPTRACE_SCHEDULES", &settings.schedule_seed);
    read_exit_wait();
    read_log_topics();
}

const struct settings *ot_settings(void)
{
    pthread_once(&once, read_settings);
    return &settings;
}

bool ot_check_settings(void)
{
    ot_settings();
    return !*complaint || ot_fail(FAIL_SETTING, "%s", complaint);
}

const char *ot_race_policy_name(optrace_race_policy policy)
{
    return policy_names[policy];
}

void ot_log(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    locale_t outer = ot_use_c_locale();
    flockfile(stderr);
    fputs("optrace: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    funlockfile(stderr);
    uselocale(outer);
    va_end(arguments);
}

static void claim_output(const char *name, const char **path)
{
    const char *own = *path ? ot_claim_output(*path) : NULL;
    if (own == *path)
        return;
    ot_warn("another process is writing %s, '%s', so this one writes '%s'", name, *path, own);
    *path = own;
}

void ot_claim_outputs(void)
{
    ot_settings();
    claim_output("OPTRACE_RACE_LOG", &settings.race_log);
    claim_output("OPTRACE_TIMELINE", &settings.timeline);
    claim_output("OPTRACE_DUMP", &settings.dump);
}
