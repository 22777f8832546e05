#include "core/diagnostic.h"

#include "core/c_locale.h"

#include <stdio.h>
#include <string.h>

enum { CAUSE_BYTES = 1536, HINT_BYTES = 512, MESSAGE_BYTES = CAUSE_BYTES + PLACE_BYTES + 64 };

static const optrace_diagnostic failures[] = {
#define X(name, kind, status, hint) {OPTRACE_ERROR_##status, kind, NULL, hint},
    FAILURES(X)
#undef X
};

enum { MOST_CAUGHT = 1024 };

_Thread_local struct call_state ot_call;
_Thread_local struct caught_warnings *ot_caught_warnings;

/* Fixed buffers, because running out of memory must be reportable. */
static _Thread_local struct {
    optrace_diagnostic diagnostic;
    char cause[CAUSE_BYTES];
    char message[MESSAGE_BYTES];
    char hint[HINT_BYTES];
} error;

void ot_set_error(enum failure failure, const char *hint, const char *format, ...)
{
    if (ot_failed())
        return;
    error.diagnostic = failures[failure];
    ot_call.status = error.diagnostic.status;

    va_list arguments;
    va_start(arguments, format);
    ot_vsnprintf(error.cause, sizeof error.cause, format, arguments);
    va_end(arguments);
    error.diagnostic.message = error.cause;
    if (ot_call.op) {
        char place[PLACE_BYTES];
        ot_site_describe(ot_call.site, place);
        snprintf(error.message, sizeof error.message, "optrace_%s: %s (at %s)", ot_call.op,
                 error.cause, place);
        error.diagnostic.message = error.message;
    }
    if (hint) {
        snprintf(error.hint, sizeof error.hint, "%s", hint);
        error.diagnostic.hint = error.hint;
    }
}

const optrace_diagnostic *ot_error(void)
{
    return ot_failed() ? &error.diagnostic : NULL;
}

const char *ot_error_cause(void)
{
    return ot_failed() ? error.cause : "";
}

void ot_clear_error(void)
{
    ot_call.status = OPTRACE_OK;
}

static bool catch_warning(struct caught_warnings *caught, const char *warning)
{
    for (uint32_t i = 0; i < caught->texts.count; i++)
        if (strcmp(caught->texts.items[i], warning) == 0)
            return true;
    if (caught->texts.count == MOST_CAUGHT)
        return true;
    optrace_status status = ot_call.status;
    char *copy = ARRAY_RESERVE(caught->texts, 1) ? ot_duplicate_string(warning) : NULL;
    if (copy)
        caught->texts.items[caught->texts.count++] = copy;
    ot_call.status = status;
    return copy;
}

struct call_state ot_begin_callback(void)
{
    struct call_state outer = ot_call;
    ot_call.op = NULL; /* so that the error looks up no place */
    ot_fail(FAIL_IN_CALLBACK, "a callback must not call the library");
    return outer;
}

bool ot_take_error(enum failure failure)
{
    bool matches = ot_failed() && error.diagnostic.kind == failures[failure].kind;
    if (matches)
        ot_clear_error();
    return matches;
}

void ot_warn(const char *format, ...)
{
    char warning[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    ot_vsnprintf(warning, sizeof warning, format, arguments);
    va_end(arguments);
    if (!ot_caught_warnings || !catch_warning(ot_caught_warnings, warning))
        fprintf(stderr, "optrace: warning: %s\n", warning);
}
