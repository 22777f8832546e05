#include "core/warning.h"

#include "core/c_locale.h"
#include "core/diagnostic.h"
#include "core/index_map.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* Later ones are printed. */
enum { MAX_CAUGHT = 1024 };

_Thread_local struct caught_warnings *ot_caught_warnings;

static _Thread_local bool has_left_thread;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct index_map printed_keys;

static bool was_printed(uint64_t key, bool is_printed_now)
{
    optrace_status status = ot_call.status;
    pthread_mutex_lock(&lock);
    uint32_t *known = index_map_at(&printed_keys, key);
    bool found = known && *known != NO_INDEX;
    if (known && is_printed_now)
        *known = 0;
    pthread_mutex_unlock(&lock);
    ot_call.status = status;
    return found;
}

bool ot_warning_was_printed(uint64_t key)
{
    return was_printed(key, false);
}

static bool catch_warning(struct caught_warnings *caught, uint64_t key, const char *text)
{
    for (uint32_t i = 0; i < caught->list.count; i++)
        if (strcmp(caught->list.items[i].text, text) == 0)
            return true;
    if (caught->list.count == MAX_CAUGHT)
        return false;
    optrace_status status = ot_call.status;
    char *copy = ARRAY_RESERVE(caught->list, 1) ? ot_duplicate_string(text) : NULL;
    if (copy)
        caught->list.items[caught->list.count++] = (struct caught_warning){copy, key};
    ot_call.status = status;
    return copy;
}

static void deliver(uint64_t key, const char *text)
{
    if (ot_caught_warnings && !has_left_thread && catch_warning(ot_caught_warnings, key, text))
        return;
    if (!key || !was_printed(key, true))
        fprintf(stderr, "optrace: warning: %s\n", text);
}

static void format_and_deliver(uint64_t key, const char *format, va_list arguments)
{
    char text[MESSAGE_BYTES];
    ot_vsnprintf(text, sizeof text, format, arguments);
    deliver(key, text);
}

void ot_warn(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    format_and_deliver(0, format, arguments);
    va_end(arguments);
}

void ot_warn_until_seen(uint64_t key, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    format_and_deliver(key, format, arguments);
    va_end(arguments);
}

static void pass_on_unseen(struct caught_warnings *caught)
{
    for (; caught->seen < caught->list.count; caught->seen++) {
        const struct caught_warning *warning = &caught->list.items[caught->seen];
        if (warning->key)
            deliver(warning->key, warning->text);
    }
}

void ot_stop_catching_warnings(void)
{
    struct caught_warnings *caught = ot_caught_warnings;
    ot_caught_warnings = caught->outer;
    pass_on_unseen(caught);
    for (uint32_t i = 0; i < caught->list.count; i++)
        ot_free(caught->list.items[i].text);
    ARRAY_RELEASE(caught->list);
    ot_free(caught);
}

void ot_caught_warnings_leave_thread(void)
{
    has_left_thread = true;
    for (struct caught_warnings *caught = ot_caught_warnings; caught; caught = caught->outer)
        pass_on_unseen(caught);
}
