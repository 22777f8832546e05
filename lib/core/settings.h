/* The environment variables, read once. */
#ifndef OT_CORE_SETTINGS_H
#define OT_CORE_SETTINGS_H

#include "core/text.h"

#include <optrace.h>

enum log_topic {
    LOG_KERNELS = 1,
    LOG_PLANS = 2,
    LOG_TRACES = 4,
    LOG_BREAKS = 8,
    LOG_RECOMPILES = 16
};

/* A string is null where its variable is unset or empty. */
struct settings {
    const char *device;
    const char *cache_dir;
    const char *race_log;
    const char *dump;
    const char *timeline;
    optrace_race_policy races;
    bool eager;
    bool verify;
    bool tune;
    bool shake;
    uint64_t shake_seed;
    bool force_gpu_loops;
    unsigned loop_shape;
    bool draws_schedules;
    uint64_t schedule_seed;
    unsigned log_topics;
    unsigned exit_wait; /* seconds */
};

/* A variable with a bad value keeps its default here; ot_check_settings then fails. */
const struct settings *ot_settings(void);
bool ot_check_settings(void);
/* Called once, before any output is used. One that another process is writing gets another name. */
void ot_claim_outputs(void);

const char *ot_race_policy_name(optrace_race_policy policy);

static inline bool log_enabled(enum log_topic topic)
{
    return ot_settings()->log_topics & topic;
}

/* Prints "optrace: ..." on stderr. */
void ot_log(const char *format, ...) PRINTF_LIKE(1, 2);

#endif
