#include "spelling.h"

#include <stdlib.h>

size_t character_length(char first)
{
    unsigned char byte = (unsigned char)first;
    return byte < 0xc2 || byte > 0xf4 ? 1 : byte < 0xe0 ? 2 : byte < 0xf0 ? 3 : 4;
}

/* The second byte's range rules out long forms, surrogates, and numbers past U+10FFFF. */
static size_t valid_start(const unsigned char *bytes, size_t wanted, size_t room)
{
    unsigned low = *bytes == 0xe0 ? 0xa0 : *bytes == 0xf0 ? 0x90 : 0x80;
    unsigned high = *bytes == 0xed ? 0x9f : *bytes == 0xf4 ? 0x8f : 0xbf;
    size_t valid = 1;
    for (; valid < wanted && valid < room && bytes[valid] >= low && bytes[valid] <= high; valid++)
        low = 0x80, high = 0xbf;
    return valid;
}

void print_characters(struct text *text, bool is_last)
{
    size_t done = 0;
    while (done < text->length) {
        const unsigned char *at = (unsigned char *)text->bytes + done;
        size_t wanted = character_length((char)*at),
               valid = valid_start(at, wanted, text->length - done);
        if (valid < wanted && done + valid == text->length && !is_last)
            break;
        if (valid == wanted && (wanted > 1 || *at < 0x80))
            (void)fwrite(at, 1, valid, stdout);
        else
            fputs("\xef\xbf\xbd", stdout);
        done += valid;
    }
    text->length -= done;
    if (done)
        memmove(text->bytes, text->bytes + done, text->length + 1);
}

/* The bytes that Latin-1 prints stand for themselves, and the others count on from 256. */
static unsigned character_for(unsigned byte)
{
    if (byte <= ' ')
        return 256 + byte;
    if (byte >= 0x7f && byte <= 0xa0)
        return 256 + 33 + byte - 0x7f;
    return byte == 0xad ? 256 + 67 : byte;
}

void add_spelled_bytes(struct text *out, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        unsigned character = character_for((unsigned char)bytes[i]);
        if (character < 0x80)
            add_bytes(out, &bytes[i], 1);
        else
            add_bytes(out, (char[]){(char)(0xc0 | character >> 6), (char)(0x80 | (character & 63))},
                      2);
    }
}

bool add_unspelled_bytes(struct text *out, const char *spelled)
{
    size_t before = out->length;
    for (const char *at = spelled; *at; at += character_length(*at)) {
        unsigned character =
            character_length(*at) == 2 ? (at[0] & 31U) << 6 | (at[1] & 63U) : (unsigned char)*at;
        unsigned byte = 0;
        while (byte < 256 && character_for(byte) != character)
            byte++;
        if (byte == 256 || character_length(*at) > 2) {
            out->length = before;
            return false;
        }
        add_bytes(out, (char[]){(char)byte}, 1);
    }
    return true;
}

void replace_all(struct text *text, const char *old, const char *new)
{
    struct text replaced = {0};
    const char *rest = text->length ? text->bytes : "";
    for (const char *found; *old && (found = strstr(rest, old)); rest = found + strlen(old)) {
        add_bytes(&replaced, rest, (size_t)(found - rest));
        add_string(&replaced, new);
    }
    add_string(&replaced, rest);
    free(text->bytes);
    *text = replaced;
}
