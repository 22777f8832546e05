/* Chooses and opens the device. */
#include "runtime/runtime.h"

#include "core/fork.h"
#include "core/settings.h"
#include "runtime/race_report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct runtime ot_runtime = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Takes "opencl:1", or "opencl" for that back end's best device. */
static bool parse_request(const char *request, const struct backend **backend, int *ordinal)
{
    size_t length = strcspn(request, ":");
    for (const struct backend *const *known = ot_backends; *known; known++)
        if (strlen((*known)->name) == length && strncmp((*known)->name, request, length) == 0)
            *backend = *known;
    const char *number = request[length] ? request + length + 1 : NULL;
    bool is_number =
        number && *number && strlen(number) < 6 && !number[strspn(number, "0123456789")];
    if (is_number)
        *ordinal = (int)strtol(number, NULL, 10);
    if (*backend && (!number || is_number))
        return true;
    struct text names = {0};
    for (const struct backend *const *known = ot_backends; *known; known++)
        ot_text_printf(&names, "%s%s:N", known == ot_backends ? "" : " or ", (*known)->name);
    ot_fail(FAIL_SETTING, "OPTRACE_DEVICE is '%.80s', but this build takes %s", request,
            names.bytes.count ? ot_text_string(&names) : "none");
    ot_text_release(&names);
    return false;
}

static bool consider(const struct backend *backend, int wanted, struct device_choice *best,
                     struct text *why)
{
    ot_text_printf(why, "%s%s: ", why->bytes.count ? "; " : "", backend->name);
    ot_fork_note_driver();
    int count = backend->count_devices(why);
    if (count && wanted >= count)
        ot_text_printf(why, "it has %d device%s, counted from 0", count, count == 1 ? "" : "s");
    for (int ordinal = 0; ordinal < count; ordinal++) {
        struct device_info info;
        if (wanted >= 0 && ordinal != wanted)
            continue;
        if (!backend->describe(ordinal, &info))
            return false;
        if (!best->backend || info.merit > best->merit)
            *best = (struct device_choice){backend, ordinal, info.merit};
    }
    return true;
}

bool ot_choose_device(struct device_choice *best)
{
    const char *request = ot_settings()->device;
    const struct backend *wanted = NULL;
    int ordinal = -1;
    if (request && !parse_request(request, &wanted, &ordinal))
        return false;
    struct text why = {0};
    bool ok = true;
    for (const struct backend *const *backend = ot_backends; ok && *backend; backend++)
        if (!wanted || wanted == *backend)
            ok = consider(*backend, ordinal, best, &why);
    const char *reason = why.bytes.count ? ot_text_string(&why) : "this build has no back end";
    if (ok && !best->backend && request)
        ot_fail(FAIL_NO_DEVICE, "OPTRACE_DEVICE is '%.80s', but there is no such device (%s)",
                request, reason);
    else if (ok && !best->backend)
        ot_fail_with_hint(FAIL_NO_DEVICE, reason, "no device was found (%s)", reason);
    ot_text_release(&why);
    return ok && best->backend;
}

static bool open_best(void)
{
    struct device_choice best = {0};
    struct device *device = ot_choose_device(&best) ? best.backend->open(best.ordinal) : NULL;
    if (!device)
        return false;
    if (ot_settings()->force_gpu_loops)
        device->target.loops = LOOPS_GPU;
    device->target.shape = ot_settings()->loop_shape;
    ot_runtime.backend = best.backend;
    snprintf(ot_runtime.device_name, sizeof ot_runtime.device_name, "%s:%d (%s)",
             best.backend->name, best.ordinal, device->info.model);
    ot_runtime.device = device;
    ot_start_race_log();
    return true;
}

bool ot_open_device(void)
{
    runtime_lock();
    bool ok = ot_runtime.device || (ot_check_settings() && open_best());
    runtime_unlock();
    return ok;
}
