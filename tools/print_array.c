/* Prints an array as nested lists, a row on each line, with digits enough to be exact. */
#include "tool.h"

#include "api/spelling.h"
#include "core/dtype.h"
#include "core/geometry.h"

#include <inttypes.h>

enum { BATCH_BYTES = 1 << 16 };

static void add_element(const struct npy_array *array, int64_t index, struct text *out)
{
    optrace_dtype dtype = array->dtype;
    union number value =
        ot_number_load(dtype, (const char *)array->data + index * dtype_bytes(dtype));
    if (dtype_is_float(dtype))
        ot_spell_number(out, value.real, dtype_computed(dtype) == OPTRACE_F32);
    else if (dtype_is_integer(dtype))
        ot_text_printf(out, "%" PRId64, value.whole);
    else
        ot_text_add(out, value.whole ? "true" : "false");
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
