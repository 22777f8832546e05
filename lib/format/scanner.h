/* Takes words, numbers, strings and signs from one line. Each call first skips blanks. */
#ifndef OT_FORMAT_SCANNER_H
#define OT_FORMAT_SCANNER_H

#include "format/program.h"

struct scanner {
    struct program *program;
    const char *at, *end;
};

/* The next character; NUL at a comment and at the end of the line. */
char ot_scan_peek(struct scanner *scanner);
uint32_t ot_scan_offset(struct scanner *scanner);

/* These take nothing, and set no error, if something else is next. */
bool ot_scan_sign(struct scanner *scanner, char sign);
bool ot_scan_word(struct scanner *scanner, struct span *word);

/* Fails with "expected WANTED, not ...". */
bool ot_scan_refuse(struct scanner *scanner, const char *wanted, const char *hint);

bool ot_scan_is_at_number(struct scanner *scanner);
/* Gives a whole number if it is spelled as one, unless `as_real`. */
bool ot_scan_number(struct scanner *scanner, bool as_real, struct argument *number);
/* The next character is its quote. */
bool ot_scan_string(struct scanner *scanner, struct argument *string);

bool ot_span_is(struct span span, const char *word);

/* In arguments.c. */
bool ot_read_argument(struct scanner *scanner, const struct op_parameter *parameter,
                      uint32_t index);
bool ot_read_name(struct scanner *scanner, enum op_type type, uint32_t *name);
bool ot_define_name(struct program *program, struct span spelling, enum op_type type,
                    uint32_t *name);

#define SPAN(span) (int)span_length(span), (span).start

#endif
