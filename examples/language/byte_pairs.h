/* Byte-pair encoding. A word starts as single characters, and the neighbours that come first in a
 * list of merges are joined, until no neighbours are in the list. */
#ifndef LANGUAGE_BYTE_PAIRS_H
#define LANGUAGE_BYTE_PAIRS_H

#include "lists.h"

struct byte_pairs {
    json_t *vocabulary;   /* from a token's text to its id */
    struct merge *merges; /* in the order of their ids */
    size_t merge_count;
    int64_t unknown; /* the token for a character that has none, or -1 to drop those */
    bool falls_back_on_bytes, fuses_unknowns, takes_whole_words;
};

/* The settings must outlive the result. Its merges are from allocate. */
struct byte_pairs read_byte_pairs(struct settings model);
void encode_word(const struct byte_pairs *pairs, const char *word, size_t length,
                 struct tokens *out);

#endif
