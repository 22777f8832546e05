/* Values for the symbols that have none, so that a program's calls can be made in a fake scope. */
#ifndef OT_FORMAT_PLACEHOLDERS_H
#define OT_FORMAT_PLACEHOLDERS_H

#include "format/program.h"

/* Looks for values under which every call passes, and otherwise leaves those that come furthest.
 * It fails only when memory runs out. */
bool ot_choose_placeholders(struct program *program);

/* Adds "n = 4, m = 8" for the symbols that have a placeholder. */
void ot_describe_placeholders(const struct program *program, struct text *out);

#endif
