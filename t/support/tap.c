#include "tap.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static int count, failures;

static void finish_line(const char *format, va_list arguments)
{
    vprintf(format, arguments);
    putchar('\n');
    fflush(stdout);
}

bool tap_ok(bool passed, const char *name, ...)
{
    printf("%sok %d - ", passed ? "" : "not ", ++count);
    failures += !passed;
    va_list arguments;
    va_start(arguments, name);
    finish_line(name, arguments);
    va_end(arguments);
    return passed;
}

bool tap_equal(int64_t got, int64_t wanted, const char *name)
{
    if (!tap_ok(got == wanted, "%s", name))
        tap_note("got %" PRId64 ", wanted %" PRId64, got, wanted);
    return got == wanted;
}

void tap_skip(const char *reason)
{
    printf("ok %d # SKIP %s\n", ++count, reason);
    fflush(stdout); /* or a child of fork would print it again */
}

void tap_note(const char *format, ...)
{
    fputs("# ", stdout);
    va_list arguments;
    va_start(arguments, format);
    finish_line(format, arguments);
    va_end(arguments);
}

int tap_done(void)
{
    printf("1..%d\n", count);
    return failures != 0;
}
