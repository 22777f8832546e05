#include "core/diagnostic.h"

#include "core/c_locale.h"

#include <stdio.h>

enum { CAUSE_BYTES = 1536, HINT_BYTES = 512, MESSAGE_BYTES = CAUSE_BYTES + PLACE_BYTES + 64 };

static const optrace_diagnostic failures[] = {
#define X(name, kind, status, hint) {OPTRACE_ERROR_##status, kind, NULL, hint},
    FAILURES(X)
#undef X
};

_Thread_local struct call_state ot_call;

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

void ot_warn(const char *format, ...)
{
    char warning[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    ot_vsnprintf(warning, sizeof warning, format, arguments);
    va_end(arguments);
    fprintf(stderr, "optrace: warning: %s\n", warning);
}
