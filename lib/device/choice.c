#include "device/choice.h"

#include "core/diagnostic.h"
#include "core/fork.h"
#include "core/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct device_request {
    const char *id; /* null for the best of all */
    bool is_setting;
};

static const char *source_of(struct device_request request)
{
    return request.is_setting ? "OPTRACE_DEVICE" : "the device";
}

/* Takes "opencl:1", or "opencl" for that back end's best device. */
static bool parse_request(struct device_request request, const struct backend **backend,
                          int *ordinal)
{
    size_t length = strcspn(request.id, ":");
    for (const struct backend *const *known = ot_backends; *known; known++)
        if (strlen((*known)->name) == length && strncmp((*known)->name, request.id, length) == 0)
            *backend = *known;
    const char *number = request.id[length] ? request.id + length + 1 : NULL;
    bool is_number =
        number && *number && strlen(number) < 6 && !number[strspn(number, "0123456789")];
    if (is_number)
        *ordinal = (int)strtol(number, NULL, 10);
    if (*backend && (!number || is_number))
        return true;
    struct text names = {0};
    for (const struct backend *const *known = ot_backends; *known; known++)
        ot_text_printf(&names, "%s%s:N", known == ot_backends ? "" : " or ", (*known)->name);
    ot_fail(request.is_setting ? FAIL_SETTING : FAIL_ARGUMENT,
            "%s is '%.80s', but this build takes %s", source_of(request), request.id,
            names.bytes.count ? ot_text_string(&names) : "none");
    ot_text_release(&names);
    return false;
}

/* This process's place among the ranks of its node, as its launcher gives it, or 0. Slurm's comes
 * last, because mpirun inside a job leaves that the same for all ranks. */
static uint32_t local_rank(void)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                                        "MV2_COMM_WORLD_LOCAL_RANK", "PALS_LOCAL_RANKID",
                                        "SLURM_LOCALID"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *text = getenv(names[i]);
        if (text)
            return (uint32_t)strtoul(text, NULL, 10);
    }
    return 0;
}

static int compare_merits(const void *left, const void *right)
{
    const struct device_choice *a = left, *b = right;
    return a->merit != b->merit ? b->merit - a->merit : a->ordinal - b->ordinal;
}

/* The best device. The ranks of a node take the discrete GPUs one each, from the best on. */
static struct device_choice choice_for_rank(struct device_choice *choices, uint32_t count)
{
    qsort(choices, count, sizeof *choices, compare_merits);
    uint32_t gpus = 0;
    while (gpus < count && choices[gpus].merit >= MERIT_GPU)
        gpus++;
    return choices[gpus ? local_rank() % gpus : 0];
}

static bool consider(const struct backend *backend, int wanted, struct device_choice *best,
                     struct text *why)
{
    ot_text_printf(why, "%s%s: ", why->bytes.count ? "; " : "", backend->name);
    ot_fork_note_driver();
    int count = backend->count_devices(why);
    if (count && wanted >= count)
        ot_text_printf(why, "it has %d device%s, counted from 0", count, count == 1 ? "" : "s");
    struct device_choice choices[MAX_DEVICES];
    uint32_t found = 0;
    for (int ordinal = 0; ordinal < count && found < COUNT_OF(choices); ordinal++) {
        struct device_info info;
        if (wanted >= 0 && ordinal != wanted)
            continue;
        if (!backend->describe(ordinal, &info))
            return false;
        choices[found++] = (struct device_choice){backend, ordinal, info.merit};
    }
    if (!found)
        return true;
    struct device_choice choice = choice_for_rank(choices, found);
    if (!best->backend || choice.merit > best->merit)
        *best = choice;
    return true;
}

static bool choose(struct device_request request, struct device_choice *best)
{
    const struct backend *wanted = NULL;
    int ordinal = -1;
    if (request.id && !parse_request(request, &wanted, &ordinal))
        return false;
    struct text why = {0};
    bool ok = true;
    for (const struct backend *const *backend = ot_backends; ok && *backend; backend++)
        if (!wanted || wanted == *backend)
            ok = consider(*backend, ordinal, best, &why);
    const char *reason = why.bytes.count ? ot_text_string(&why) : "this build has no back end";
    if (ok && !best->backend && request.id)
        ot_fail_with_hint(FAIL_NO_DEVICE,
                          request.is_setting ? NULL : "`optrace devices` lists them",
                          "%s is '%.80s', but there is no such device (%s)", source_of(request),
                          request.id, reason);
    else if (ok && !best->backend)
        ot_fail_with_hint(FAIL_NO_DEVICE, reason, "no device was found (%s)", reason);
    ot_text_release(&why);
    return ok && best->backend;
}

bool ot_choose_device(struct device_choice *best)
{
    return choose((struct device_request){ot_settings()->device, true}, best);
}

bool ot_resolve_device(const char *id, bool must_exist, struct device_choice *choice)
{
    struct device_request request = {id, false};
    *choice = (struct device_choice){.ordinal = -1};
    if (!parse_request(request, &choice->backend, &choice->ordinal))
        return false;
    if (!must_exist && choice->ordinal >= 0)
        return true;
    choice->backend = NULL;
    return choose(request, choice);
}

void ot_write_device_id(const struct device_choice *choice, char id[DEVICE_ID_BYTES])
{
    snprintf(id, DEVICE_ID_BYTES, "%s:%d", choice->backend->name, choice->ordinal);
}
