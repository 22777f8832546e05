#include "core/plain_format.h"

#include <stdint.h>
#include <string.h>

struct output {
    char *buffer;
    size_t room, length; /* the length goes on growing past the room */
};

static inline void add_char(struct output *out, char c)
{
    if (out->length < out->room)
        out->buffer[out->length] = c;
    out->length++;
}

static inline void add_string(struct output *out, const char *string)
{
    /* Most are a name of two or three letters. */
    for (int i = 0; i < 4; i++, string++) {
        if (!*string)
            return;
        add_char(out, *string);
    }
    size_t length = strlen(string), left = out->length < out->room ? out->room - out->length : 0;
    if (left)
        memcpy(out->buffer + out->length, string, length < left ? length : left);
    out->length += length;
}

static inline void add_number(struct output *out, int64_t number)
{
    char digits[20];
    int count = 0;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    if (number < 0)
        add_char(out, '-');
    for (; rest >= 10; rest /= 10)
        digits[count++] = (char)('0' + rest % 10);
    add_char(out, (char)('0' + rest));
    while (count)
        add_char(out, digits[--count]);
}

int ot_format_plainly(char *buffer, size_t bytes, const char *format, va_list arguments)
{
    struct output out = {buffer, bytes, 0};
    for (const char *at = format; *at; at++) {
        if (*at != '%') {
            add_char(&out, *at);
        } else if (*++at == 's') {
            const char *string = va_arg(arguments, const char *);
            if (!string)
                return -1;
            add_string(&out, string);
        } else if (*at == 'u') {
            unsigned number = va_arg(arguments, unsigned);
            add_number(&out, number);
        } else if (*at == 'd') {
            add_number(&out, va_arg(arguments, int));
        } else if (*at == 'l' && *++at == 'd') {
            add_number(&out, va_arg(arguments, long));
        } else if (at[-1] == '%' && (*at == 'c' || *at == '%')) {
            add_char(&out, (char)(*at == 'c' ? va_arg(arguments, int) : '%'));
        } else {
            return -1;
        }
    }
    if (bytes)
        buffer[out.length < bytes ? out.length : bytes - 1] = '\0';
    return out.length > INT32_MAX ? -1 : (int)out.length;
}
