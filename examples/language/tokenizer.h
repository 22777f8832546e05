/* The byte-pair tokenizers that tokenizer.json describes: GPT-2's, which work on bytes, and those
 * made from SentencePiece, which work on characters and fall back on bytes. */
#ifndef LANGUAGE_TOKENIZER_H
#define LANGUAGE_TOKENIZER_H

#include "lists.h"

struct tokenizer *read_tokenizer(const char *folder);
/* Takes null. */
void free_tokenizer(struct tokenizer *tokenizer);
struct tokens encode(const struct tokenizer *tokenizer, const char *text);
/* Prints a token's text, unless it is a special one. The start of a character waits for the rest.
 */
void print_token(struct tokenizer *tokenizer, int64_t token);
void finish_printing(struct tokenizer *tokenizer);

#endif
