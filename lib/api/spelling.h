/* How the text format spells values. Numbers are the same in every locale. */
#ifndef OT_API_SPELLING_H
#define OT_API_SPELLING_H

#include "api/op_value.h"
#include "core/text.h"

/* With just enough digits to be read back exactly: as a float if `is_single`. */
void ot_spell_number(struct text *out, double value, bool is_single);
/* The same for a double, but never so that it looks like an integer. */
void ot_spell_real(struct text *out, double value);
void ot_spell_string(struct text *out, const char *string);
/* For the types that hold no handle and no host data. */
void ot_spell_value(struct text *out, enum op_type type, union op_value value);

double ot_read_real(const char *text);

#endif
