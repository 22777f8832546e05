/* A growing string. Once memory runs out it stays failed, so a writer checks once at its end. */
#ifndef OT_CORE_TEXT_H
#define OT_CORE_TEXT_H

#include "core/memory.h"

#include <stdarg.h>

#define PRINTF_LIKE(format_at, arguments_at) \
    __attribute__((format(printf, format_at, arguments_at)))

struct text {
    ARRAY(char) bytes; /* followed by a NUL that is not counted */
    bool failed;
};

void ot_text_append(struct text *text, const char *bytes, size_t length);
void ot_text_add(struct text *text, const char *string);
void ot_text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void ot_text_vprintf(struct text *text, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
/* Never null. */
const char *ot_text_string(const struct text *text);
/* Hands the string to the caller and empties the text. Null if the text failed. */
char *ot_text_take(struct text *text);
void ot_text_release(struct text *text);

#endif
