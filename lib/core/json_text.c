#include "core/json_text.h"

#include "core/memory.h"

json_t *ot_json_text(const char *text)
{
    json_t *value = text ? json_string(text) : json_null();
    char *ascii = value ? NULL : ot_duplicate_string(text);
    for (char *at = ascii; at && *at; at++)
        if ((unsigned char)*at > 127)
            *at = '?';
    if (ascii)
        value = json_string(ascii);
    ot_free(ascii);
    return value;
}
