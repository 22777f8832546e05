#include "kernel/token.h"

#include <string.h>

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_in_word(char c)
{
    return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static bool is_splice(const char *at)
{
    return at[0] == '\\' && (at[1] == '\n' || (at[1] == '\r' && at[2] == '\n'));
}

static const char *skip_blanks(const char *at, bool *in_directive)
{
    for (;;) {
        if (is_splice(at)) {
            at = strchr(at, '\n') + 1;
        } else if (at[0] == '/' && at[1] == '/') {
            while (*at && *at != '\n')
                at = is_splice(at) ? strchr(at, '\n') + 1 : at + 1;
        } else if (at[0] == '/' && at[1] == '*') {
            const char *end = strstr(at + 2, "*/");
            at = end ? end + 2 : at + strlen(at);
        } else if (*at && strchr(" \t\r\n\f\v", *at)) {
            *in_directive &= *at++ != '\n';
        } else {
            return at;
        }
    }
}

static const char *end_of_quoted(const char *start)
{
    const char *at = start + 1;
    while (*at && *at != *start && *at != '\n')
        at += at[0] == '\\' && at[1] ? 2 : 1;
    return at + (*at == *start);
}

struct token ot_token_after(struct token token)
{
    token.end = token.start = skip_blanks(token.end, &token.in_directive);
    char first = *token.start;
    if (is_in_word(first)) {
        token.kind = is_digit(first) ? TOKEN_NUMBER : TOKEN_WORD;
        while (is_in_word(*token.end))
            token.end++;
    } else if (first == '"' || first == '\'') {
        token.kind = TOKEN_QUOTED;
        token.end = end_of_quoted(token.start);
    } else {
        token.kind = first ? TOKEN_SIGN : TOKEN_END;
        token.end += first != '\0';
        token.in_directive = first && (token.in_directive || first == '#');
    }
    return token;
}

bool ot_line_ends_after(struct token token)
{
    bool is_on_line = true;
    return !*skip_blanks(token.end, &is_on_line) || !is_on_line;
}

struct token ot_first_token(const char *text)
{
    return ot_token_after((struct token){.end = text});
}

struct token ot_code_after(struct token token)
{
    do
        token = ot_token_after(token);
    while (token.in_directive);
    return token;
}

static bool spells(struct token token, const char *text, size_t length)
{
    return (size_t)(token.end - token.start) == length && memcmp(token.start, text, length) == 0;
}

bool ot_token_is(struct token token, const char *text)
{
    return spells(token, text, strlen(text));
}

bool ot_token_is_among(struct token token, const char *words)
{
    while (*words) {
        size_t length = strcspn(words, " ");
        if (spells(token, words, length))
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}

struct token ot_closing_bracket(struct token token)
{
    for (int depth = 0; token.kind != TOKEN_END; token = ot_code_after(token)) {
        depth += ot_token_is_among(token, "( [ {") - ot_token_is_among(token, ") ] }");
        if (depth == 0)
            break;
    }
    return token;
}
