#include "core/c_locale.h"

#include "core/plain_format.h"

#include <pthread.h>
#include <stdio.h>

static locale_t c_locale;

static void make_c_locale(void)
{
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

locale_t ot_use_c_locale(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_c_locale);
    return uselocale(c_locale);
}

int ot_vsnprintf(char *buffer, size_t bytes, const char *format, va_list arguments)
{
    va_list copy;
    va_copy(copy, arguments);
    int length = ot_format_plainly(buffer, bytes, format, copy);
    va_end(copy);
    if (length >= 0)
        return length;
    locale_t outer = ot_use_c_locale();
    length = vsnprintf(buffer, bytes, format, arguments);
    uselocale(outer);
    return length;
}
