/* optrace devices */
#include "tool.h"

#include "core/backend.h"
#include "core/settings.h"
#include "device/choice.h"

#include <stdio.h>

static void list_backend(const struct backend *backend, const struct device_choice *chosen)
{
    struct text why_none = {0};
    int count = backend->count_devices(&why_none);
    if (!count)
        printf("%s: no device: %s\n", backend->name, ot_text_string(&why_none));
    ot_text_release(&why_none);
    for (int ordinal = 0; ordinal < count; ordinal++) {
        struct device_info info;
        if (!backend->describe(ordinal, &info)) {
            printf("%s:%d  cannot be used: %s\n", backend->name, ordinal, ot_error_cause());
            ot_clear_error();
            continue;
        }
        const char *mark = ot_settings()->device ? "  (default, by OPTRACE_DEVICE)" : "  (default)";
        printf("%s:%d  %s, %.1f GiB%s\n", backend->name, ordinal, info.model,
               (double)info.memory_bytes / 0x1p30,
               chosen->backend == backend && chosen->ordinal == ordinal ? mark : "");
    }
}

/* Having no device is an answer and no failure, unless OPTRACE_DEVICE asks for one. */
enum exit_status list_devices(void)
{
    struct device_choice chosen = {0};
    enum exit_status status = EXIT_FINE;
    if (!ot_choose_device(&chosen) && ot_settings()->device)
        status = report_error("optrace");
    ot_clear_error();
    if (!ot_backends[0])
        puts("this build has no back end");
    for (const struct backend *const *backend = ot_backends; *backend; backend++)
        list_backend(*backend, &chosen);
    return status;
}
