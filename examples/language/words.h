/* Cuts text into words, as a tokenizer's pre_tokenizer says, and encodes them. */
#ifndef LANGUAGE_WORDS_H
#define LANGUAGE_WORDS_H

#include "byte_pairs.h"

/* A list of steps, each of which cuts the pieces that the one before has made. */
struct cutter;

/* Appends a step to the list. The settings must outlive it. */
void add_cutter(struct cutter **list, struct settings step);
void free_cutters(struct cutter *list);
void require_utf8(const char *text);
/* `is_start` tells whether the text starts the prompt. */
void encode_words(const struct cutter *list, const struct byte_pairs *pairs, const char *text,
                  size_t length, bool is_start, struct tokens *out);

#endif
