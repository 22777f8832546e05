/* Text reads and prints the same whatever locale the program has chosen. */
#ifndef OT_CORE_C_LOCALE_H
#define OT_CORE_C_LOCALE_H

#include <locale.h>
#include <stdarg.h>
#include <stddef.h>

/* Switches this thread to the C locale. Gives the one to put back with uselocale. */
locale_t ot_use_c_locale(void);
int ot_vsnprintf(char *buffer, size_t bytes, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

#endif
