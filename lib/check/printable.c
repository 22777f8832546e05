#include "check/printable.h"

int ot_printable_length(const char *at)
{
    const unsigned char *bytes = (const unsigned char *)at;
    if (bytes[0] < 0x80)
        return bytes[0] >= ' ' && bytes[0] != 0x7f;
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
    int length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    bool is_character = code >= least[length] && code <= 0x10ffff && (code & ~0x7ffU) != 0xd800;
    return bytes[0] >= 0xc0 && bytes[0] < 0xf8 && is_character ? length : 0;
}

const char *ot_add_printable_character(struct text *out, const char *at)
{
    int length = ot_printable_length(at);
    if (length)
        ot_text_append(out, at, (size_t)length);
    else
        ot_text_add(out, *at == '\t' ? " " : "?");
    return at + (length ? length : 1);
}

void ot_add_printable(struct text *out, const char *string)
{
    while (*string)
        string = ot_add_printable_character(out, string);
}
