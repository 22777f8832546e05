#include "core/text.h"

#include "core/c_locale.h"

#include <string.h>

static bool make_room(struct text *text, size_t length)
{
    if (!text->failed && !ARRAY_RESERVE(text->bytes, length + 1))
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
    char small[256];
    va_list again;
    va_copy(again, arguments);
    int length = ot_vsnprintf(small, sizeof small, format, arguments);
    if (length < 0) {
        text->failed = true;
    } else if ((size_t)length < sizeof small) {
        ot_text_append(text, small, (size_t)length);
    } else if (make_room(text, (size_t)length)) {
        ot_vsnprintf(text->bytes.items + text->bytes.count, (size_t)length + 1, format, again);
        text->bytes.count += (uint32_t)length;
    }
    va_end(again);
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
