/* JSON must be UTF-8, but names and paths need not be. */
#ifndef OT_CORE_JSON_TEXT_H
#define OT_CORE_JSON_TEXT_H

#include <jansson.h>

/* A JSON string without the bytes that are not UTF-8; JSON's null for null. */
json_t *ot_json_text(const char *text);

#endif
