#include "core/json_text.h"

#include "core/memory.h"

#include <iconv.h>
#include <string.h>

json_t *ot_json_text(const char *text)
{
    if (!text)
        return json_null();
    iconv_t converter = iconv_open("UTF-8//IGNORE", "UTF-8");
    if ((intptr_t)converter == -1)
        return NULL;
    size_t left = strlen(text), room = left;
    char *valid = ot_alloc(room + 1), *from = (char *)text, *to = valid;
    if (valid)
        iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
    json_t *value = valid ? json_stringn(valid, (size_t)(to - valid)) : NULL;
    ot_free(valid);
    return value;
}

static int append(const char *bytes, size_t length, void *out)
{
    ot_text_append(out, bytes, length);
    return 0;
}

void ot_text_add_json(struct text *out, json_t *value)
{
    out->failed |= !value || json_dump_callback(value, append, out,
                                                JSON_PRESERVE_ORDER | JSON_ENCODE_ANY) != 0;
    json_decref(value);
}
