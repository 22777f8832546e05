/* Users' text in messages, with nothing in it that a terminal would act on. */
#ifndef OT_CHECK_PRINTABLE_H
#define OT_CHECK_PRINTABLE_H

#include "core/text.h"

/* The bytes of the character there, or 0 if it is a control character or no UTF-8. */
int ot_printable_length(const char *at);
/* Adds a character, or '?' for one that is not printable, and gives the next. */
const char *ot_add_printable_character(struct text *out, const char *at);
void ot_add_printable(struct text *out, const char *string);

#endif
