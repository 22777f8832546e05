/* Other forms of a program, all made with no device. */
#ifndef OT_FORMAT_SHOW_H
#define OT_FORMAT_SHOW_H

#include "core/target.h"
#include "format/findings.h"

/* In dot.c. A Graphviz picture: a queue per stream, waits as arrows and races in red. */
bool ot_show_picture(const struct findings *findings, struct text *out);

/* In preview.c. For a typical device, and for a program that has been surveyed. */
bool ot_show_plans(struct program *program, enum dialect_id dialect, struct text *out);
bool ot_show_kernels(struct program *program, enum dialect_id dialect, enum kernel_form form,
                     struct text *out);

#endif
