/* JSON must be UTF-8, but names and paths need not be. */
#ifndef OT_CORE_JSON_TEXT_H
#define OT_CORE_JSON_TEXT_H

#include "core/text.h"

#include <jansson.h>

/* A JSON string without the bytes that are not UTF-8; JSON's null for null. */
json_t *ot_json_text(const char *text);
/* Appends the value, and takes its reference. A null value fails the text. */
void ot_text_add_json(struct text *out, json_t *value);

#endif
