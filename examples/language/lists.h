/* Growing lists of tokens and of bytes. Each is empty when zeroed. */
#ifndef LANGUAGE_LISTS_H
#define LANGUAGE_LISTS_H

#include "input.h"

#include <string.h>

struct tokens {
    int64_t *ids;
    int64_t count, capacity;
};

static inline void add_token(struct tokens *tokens, int64_t id)
{
    if (tokens->count == tokens->capacity) {
        tokens->capacity = 2 * tokens->capacity + 16;
        tokens->ids = allocate(tokens->ids, (size_t)tokens->capacity, sizeof *tokens->ids);
    }
    tokens->ids[tokens->count++] = id;
}

struct text {
    char *bytes; /* a NUL follows them, once anything has been added */
    size_t length, capacity;
};

static inline void add_bytes(struct text *text, const char *bytes, size_t length)
{
    if (text->length + length >= text->capacity) {
        text->capacity = 2 * (text->length + length) + 16;
        text->bytes = allocate(text->bytes, text->capacity, 1);
    }
    memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
    text->bytes[text->length] = '\0';
}

static inline void add_string(struct text *text, const char *string)
{
    add_bytes(text, string, strlen(string));
}

#endif
