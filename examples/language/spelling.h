/* UTF-8, and the ways in which vocabularies spell bytes and spaces. */
#ifndef LANGUAGE_SPELLING_H
#define LANGUAGE_SPELLING_H

#include "lists.h"

/* Of the character that starts with this byte. It is 1 for a byte that can start none. */
size_t character_length(char first);
/* Prints whole characters, with U+FFFD for what is not UTF-8, and removes them from the text.
 * Unless `is_last`, a start that may yet be completed stays. */
void print_characters(struct text *text, bool is_last);

/* GPT-2 spells each byte as a printable character. */
void add_spelled_bytes(struct text *out, const char *bytes, size_t length);
/* Gives false, and adds nothing, if some character stands for no byte. */
bool add_unspelled_bytes(struct text *out, const char *spelled);

void replace_all(struct text *text, const char *old, const char *new);

#endif
