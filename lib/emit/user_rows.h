/* Runs a user's kernel with each work-item looping over a block of the grid's rows.
 *
 * PoCL makes a loop of a group's work-items, but vectorises it badly: the test for the grid's end
 * masks every store, and a stencil's test for its border turns its loads into gathers. Our own loop
 * has exact bounds, and an interior in which the compiler is told the answers to such tests. */
#ifndef OT_EMIT_USER_ROWS_H
#define OT_EMIT_USER_ROWS_H

#include "core/text.h"
#include "kernel/definition.h"
#include "kernel/token.h"

/* Each item takes a whole number of these along a row. */
enum { ROW_GRAIN = 16 };

/* Whether only the kernel's own body asks where it is, and never about its group. */
bool ot_suits_rows(const struct user_kernel *kernel);
/* Opens the loops, and a block for the body that starts at the brace. */
void ot_open_rows(const struct signature *signature, struct token brace, struct text *out);

/* It goes before the source. */
extern const char ot_rows_prelude[];

/* What stands for `return`, and what comes before the body's closing brace. */
#define ROWS_RETURN "goto ot_next"
#define ROWS_END "} ot_next:; } } } "

#endif
