/* Prints an array as nested lists, a row on each line, with digits enough to be exact. */
#include "tool.h"

#include "api/spelling.h"
#include "core/dtype.h"
#include "core/geometry.h"

#include <inttypes.h>
#include <math.h>

enum { BATCH_BYTES = 1 << 16 };

static double from_half(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent ? ldexp(fraction + 1024, exponent - 25) : ldexp(fraction, -24);
    if (exponent == 31)
        size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

static void add_element(const struct npy_array *array, int64_t index, struct text *out)
{
    switch (array->dtype) {
    case OPTRACE_F32:
        ot_spell_number(out, ((const float *)array->data)[index], true);
        break;
    case OPTRACE_F64:
        ot_spell_number(out, ((const double *)array->data)[index], false);
        break;
    case OPTRACE_F16:
        ot_spell_number(out, from_half(((const uint16_t *)array->data)[index]), true);
        break;
    case OPTRACE_I32:
        ot_text_printf(out, "%" PRId32, ((const int32_t *)array->data)[index]);
        break;
    case OPTRACE_I64:
        ot_text_printf(out, "%" PRId64, ((const int64_t *)array->data)[index]);
        break;
    case OPTRACE_U8:
        ot_text_printf(out, "%d", ((const uint8_t *)array->data)[index]);
        break;
    case OPTRACE_BOOL:
        ot_text_add(out, ((const uint8_t *)array->data)[index] ? "true" : "false");
        break;
    }
}

static void add_axis(const struct npy_array *array, int axis, int64_t *next, struct text *out)
{
    if (out->bytes.count > BATCH_BYTES)
        print_result(out);
    if (axis == array->rank) {
        add_element(array, (*next)++, out);
        return;
    }
    ot_text_add(out, "[");
    for (int64_t i = 0; array->bytes && i < array->shape[axis]; i++) {
        if (i && axis + 1 == array->rank)
            ot_text_add(out, ", ");
        else if (i)
            ot_text_printf(out, ",\n%*s", axis + 1, "");
        add_axis(array, axis + 1, next, out);
    }
    ot_text_add(out, "]");
}

void print_array(struct span name, const struct npy_array *array)
{
    struct text out = {0};
    int64_t next = 0;
    ot_text_printf(&out, "%.*s: %s%s =%c", (int)span_length(name), name.start,
                   ot_dtype_name(array->dtype), ot_shape_text(array->rank, array->shape).string,
                   array->rank > 1 ? '\n' : ' ');
    add_axis(array, 0, &next, &out);
    ot_text_add(&out, "\n");
    print_result(&out);
}
