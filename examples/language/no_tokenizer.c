/* Stands for the tokenizer in a build without PCRE2, where --tokens still works. */
#include "tokenizer.h"

struct tokenizer *read_tokenizer(const char *folder)
{
    (void)folder;
    refuse("--prompt needs a build with PCRE2 (Debian: libpcre2-dev); --tokens works without it");
}

void free_tokenizer(struct tokenizer *tokenizer)
{
    (void)tokenizer;
}

struct tokens encode(const struct tokenizer *tokenizer, const char *text)
{
    (void)tokenizer, (void)text;
    return (struct tokens){0};
}

void print_token(struct tokenizer *tokenizer, int64_t token)
{
    (void)tokenizer, (void)token;
}

void finish_printing(struct tokenizer *tokenizer)
{
    (void)tokenizer;
}
