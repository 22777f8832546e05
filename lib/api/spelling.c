#include "api/spelling.h"

#include "core/c_locale.h"
#include "core/dtype.h"
#include "core/settings.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

double ot_read_real(const char *text)
{
    locale_t outer = ot_use_c_locale();
    double value = strtod(text, NULL);
    uselocale(outer);
    return value;
}

void ot_spell_number(struct text *out, double value, bool is_single)
{
    char digits[40] = "nan";
    locale_t outer = ot_use_c_locale();
    for (int count = is_single ? FLT_DIG : DBL_DIG; !isnan(value); count++) {
        snprintf(digits, sizeof digits, "%.*g", count, value);
        if (count == DBL_DECIMAL_DIG ||
            (is_single ? strtof(digits, NULL) : strtod(digits, NULL)) == value)
            break;
    }
    uselocale(outer);
    ot_text_add(out, digits);
}

void ot_spell_real(struct text *out, double value)
{
    uint32_t start = out->bytes.count;
    ot_spell_number(out, value, false);
    if (!out->failed && !strpbrk(ot_text_string(out) + start, ".en"))
        ot_text_add(out, ".0");
}

void ot_spell_string(struct text *out, const char *string)
{
    ot_text_add(out, "\"");
    for (const char *at = string; *at; at++) {
        if (*at == '"' || *at == '\\')
            ot_text_printf(out, "\\%c", *at);
        else if ((unsigned char)*at < ' ')
            ot_text_printf(out, "\\x%02x", (unsigned)*at);
        else
            ot_text_append(out, at, 1);
    }
    ot_text_add(out, "\"");
}

static void spell_list(struct text *out, enum op_type type, union op_value value)
{
    ot_text_add(out, "[");
    for (size_t i = 0; i < value.list.count; i++)
        ot_text_printf(out, "%s%" PRId64, i ? ", " : "",
                       type == TYPE_AXES ? ((const int *)value.list.items)[i]
                                         : ((const int64_t *)value.list.items)[i]);
    ot_text_add(out, "]");
}

void ot_spell_value(struct text *out, enum op_type type, union op_value value)
{
    if (type == TYPE_DOUBLE)
        ot_spell_real(out, value.real);
    else if (type == TYPE_DTYPE)
        ot_text_add(out, ot_dtype_name((optrace_dtype)value.whole));
    else if (type == TYPE_RACE_POLICY)
        ot_text_add(out, ot_race_policy_name((optrace_race_policy)value.whole));
    else if (type == TYPE_STRING && value.string)
        ot_spell_string(out, value.string);
    else if (type == TYPE_STRING)
        ot_text_add(out, "null");
    else if (type == TYPE_SHAPE || type == TYPE_AXES)
        spell_list(out, type, value);
    else
        ot_text_printf(out, "%" PRId64, value.whole);
}
