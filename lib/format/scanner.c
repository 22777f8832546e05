#include "format/scanner.h"

#include "api/spelling.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { SHOWN_BYTES = 40 };

static const char digits[] = "0123456789";

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Editors and web pages leave a byte-order mark and other kinds of spaces in a text. */
static size_t blank_length(const char *at)
{
    static const char *const blanks[] = {"\xc2\xa0", "\xef\xbb\xbf", "\xe2\x80\x8b", "\xe2\x80\xaf",
                                         "\xe3\x80\x80"};
    if ((unsigned char)*at < 0x80)
        return *at == ' ' || *at == '\t' || *at == '\f' || *at == '\v' || *at == '\x1a';
    for (size_t i = 0; i < COUNT_OF(blanks); i++)
        if (strncmp(at, blanks[i], strlen(blanks[i])) == 0)
            return strlen(blanks[i]);
    return 0;
}

char ot_scan_peek(struct scanner *scanner)
{
    for (size_t length; (length = blank_length(scanner->at));)
        scanner->at += length;
    if (scanner->at == scanner->end || *scanner->at == '#')
        return '\0';
    return *scanner->at;
}

uint32_t ot_scan_offset(struct scanner *scanner)
{
    ot_scan_peek(scanner);
    return (uint32_t)(scanner->at - ot_text_string(&scanner->program->source.text));
}

bool ot_scan_sign(struct scanner *scanner, char sign)
{
    bool is_next = ot_scan_peek(scanner) == sign;
    scanner->at += is_next;
    return is_next;
}

bool ot_scan_word(struct scanner *scanner, struct span *word)
{
    char first = ot_scan_peek(scanner);
    size_t length = ot_word_length(scanner->at);
    if (!length || is_digit(first))
        return false;
    *word = (struct span){scanner->at, scanner->at + length};
    scanner->at += length;
    return true;
}

bool ot_span_is(struct span span, const char *word)
{
    return *span.start == *word && strncmp(span.start, word, span_length(span)) == 0 &&
           strlen(word) == span_length(span);
}

static int token_length(const char *at)
{
    int length = *at == '-' || *at == '+';
    while (length < SHOWN_BYTES && (ot_word_length(at + length) || at[length] == '.'))
        length++;
    return length ? length : ot_printable_length(at);
}

bool ot_scan_refuse(struct scanner *scanner, const char *wanted, const char *hint)
{
    struct program *program = scanner->program;
    uint32_t at = ot_scan_offset(scanner);
    unsigned char next = (unsigned char)ot_scan_peek(scanner);
    int length = token_length(scanner->at);
    if (next >= 0x80)
        hint = "only comments and strings may hold characters beyond ASCII";
    if (!next)
        return program_fail(program, at, hint, "expected %s, but the line ends", wanted);
    if (!length)
        return program_fail(program, at, hint, "expected %s, not the byte 0x%02x", wanted, next);
    return program_fail(program, at, hint, "expected %s, not '%.*s'", wanted, length, scanner->at);
}

static size_t special_length(const char *at)
{
    static const char *const specials[] = {"inf", "infinity", "nan"};
    for (size_t i = 0; i < COUNT_OF(specials); i++) {
        size_t length = strlen(specials[i]);
        if (strncasecmp(at, specials[i], length) == 0 && !ot_word_length(at + length))
            return length;
    }
    return 0;
}

bool ot_scan_is_at_number(struct scanner *scanner)
{
    char first = ot_scan_peek(scanner);
    const char *at = scanner->at + (first == '-' || first == '+');
    return is_digit(*at) || (*at == '.' && is_digit(at[1])) || special_length(at);
}

static const char *skip_fraction_and_exponent(const char *at)
{
    if (*at == '.')
        at += 1 + strspn(at + 1, digits);
    if (*at != 'e' && *at != 'E')
        return at;
    const char *exponent = at + 1 + (at[1] == '-' || at[1] == '+');
    return is_digit(*exponent) ? exponent + strspn(exponent, digits) : at;
}

bool ot_scan_number(struct scanner *scanner, bool as_real, struct argument *number)
{
    number->at = ot_scan_offset(scanner);
    const char *start = scanner->at, *body = start + (*start == '-' || *start == '+');
    const char *whole_end = body + strspn(body, digits);
    size_t special = special_length(body);
    const char *end = special ? body + special : skip_fraction_and_exponent(whole_end);
    if (ot_word_length(end) || *end == '.')
        return ot_scan_refuse(scanner, "a decimal number", "numbers look like 2, -.5 and 1e-3");
    scanner->at = end;
    bool fits;
    if (end == whole_end && !as_real) {
        errno = 0;
        number->kind = ARGUMENT_WHOLE;
        number->whole = strtoll(start, NULL, 10);
        fits = errno == 0;
    } else {
        number->kind = ARGUMENT_REAL;
        number->real = ot_read_real(start);
        fits = special || isfinite(number->real);
    }
    return fits ||
           program_fail(scanner->program, number->at, "",
                        "the number '%.*s' does not fit in 64 bits", token_length(start), start);
}

/* The scanner is at a backslash, and stops on the last character of the escape. */
static bool scan_escape(struct scanner *scanner, char *meaning)
{
    static const char letters[] = "\\\"nt", meanings[] = "\\\"\n\t";
    const char *at = scanner->at, *letter = at[1] ? strchr(letters, at[1]) : NULL;
    *meaning = '\0';
    if (letter)
        *meaning = meanings[letter - letters];
    else if (at[1] == 'x' && strspn(at + 2, "0123456789abcdefABCDEF") >= 2)
        *meaning = (char)strtol((char[]){at[2], at[3], '\0'}, NULL, 16);
    if (!*meaning)
        return program_fail(scanner->program, ot_scan_offset(scanner),
                            "the escapes are \\\\, \\\", \\n, \\t and \\x01 to \\xff",
                            "unknown escape in a string");
    scanner->at += letter ? 1 : 3;
    return true;
}

bool ot_scan_string(struct scanner *scanner, struct argument *string)
{
    struct text *strings = &scanner->program->strings;
    *string =
        (struct argument){ARGUMENT_STRING, ot_scan_offset(scanner), .string = strings->bytes.count};
    for (scanner->at++; scanner->at < scanner->end && *scanner->at != '"'; scanner->at++) {
        char character = *scanner->at;
        if (character == '\\' && !scan_escape(scanner, &character))
            return false;
        ot_text_append(strings, &character, 1);
    }
    if (scanner->at == scanner->end)
        return program_fail(scanner->program, string->at, "", "the string has no closing quote");
    scanner->at++;
    ot_text_append(strings, "", 1);
    return !strings->failed;
}
