#include "core/text.h"

#include "core/c_locale.h"

#include <string.h>

/* Enough for most lines, and for most texts. */
enum { LEAST_ROOM = 200 };

static inline bool make_room(struct text *text, size_t length)
{
    if (!text->failed && text->bytes.count + length >= text->bytes.capacity &&
        !ARRAY_RESERVE(text->bytes, length + LEAST_ROOM))
        text->failed = true;
    return !text->failed;
}

void ot_text_append(struct text *text, const char *bytes, size_t length)
{
    if (!make_room(text, length))
        return;
    memcpy(text->bytes.items + text->bytes.count, bytes, length);
    text->bytes.count += (uint32_t)length;
    text->bytes.items[text->bytes.count] = '\0';
}

void ot_text_add(struct text *text, const char *string)
{
    ot_text_append(text, string, strlen(string));
}

void ot_text_vprintf(struct text *text, const char *format, va_list arguments)
{
    for (size_t needed = LEAST_ROOM / 2; make_room(text, needed);) {
        char *end = text->bytes.items + text->bytes.count;
        size_t room = text->bytes.capacity - text->bytes.count;
        va_list copy;
        va_copy(copy, arguments);
        int length = ot_vsnprintf(end, room, format, copy);
        va_end(copy);
        needed = (size_t)length;
        if (needed < room) {
            text->bytes.count += (uint32_t)length;
            return;
        }
        *end = '\0';
        text->failed = length < 0;
    }
}

void ot_text_printf(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ot_text_vprintf(text, format, arguments);
    va_end(arguments);
}

const char *ot_text_string(const struct text *text)
{
    return text->bytes.items ? text->bytes.items : "";
}

char *ot_text_take(struct text *text)
{
    ot_text_append(text, "", 0);
    char *string = NULL;
    if (!text->failed) {
        string = text->bytes.items;
        text->bytes.items = NULL;
    }
    ot_text_release(text);
    return string;
}

void ot_text_release(struct text *text)
{
    ARRAY_RELEASE(text->bytes);
    text->failed = false;
}
