/* Cuts C-like text into tokens, and passes over comments. It expands no macro. */
#ifndef OT_KERNEL_TOKEN_H
#define OT_KERNEL_TOKEN_H

#include <stdbool.h>

/* A sign is one character. A number is whatever starts with a digit. */
enum token_kind { TOKEN_END, TOKEN_WORD, TOKEN_NUMBER, TOKEN_QUOTED, TOKEN_SIGN };

struct token {
    enum token_kind kind;
    const char *start, *end;
    bool in_directive; /* on a line that starts with # */
};

#define TOKEN_TEXT(token) (int)((token).end - (token).start), (token).start

struct token ot_first_token(const char *text);
struct token ot_token_after(struct token token);
/* Whether the next token is on another line, where lines that a backslash joins count as one. */
bool ot_line_ends_after(struct token token);
/* The next that is in no directive. */
struct token ot_code_after(struct token token);
/* Gives the bracket that closes an opening one, or the end. */
struct token ot_closing_bracket(struct token token);
bool ot_token_is(struct token token, const char *text);
/* Whether it is one of some words, which have a space between them. */
bool ot_token_is_among(struct token token, const char *words);

#endif
