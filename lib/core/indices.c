#include "core/indices.h"

#include "core/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static PRINTF_LIKE(2, 3) void add(struct indices_text *text, const char *format, ...)
{
    size_t length = strlen(text->string);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text->string + length, sizeof text->string - length, format, arguments);
    va_end(arguments);
}

static void find_index(const struct compact_shape *shape, int64_t byte, int64_t *index)
{
    index[0] = byte / shape->element_bytes;
    for (int axis = shape->rank - 1; axis > 0; axis--) {
        index[axis] = index[0] % shape->sizes[axis - 1];
        index[0] /= shape->sizes[axis - 1];
    }
}

static void add_range(struct indices_text *text, const char *noun, int64_t first, int64_t last)
{
    if (first == last)
        add(text, "%s %" PRId64, noun, first);
    else
        add(text, "%ss %" PRId64 " to %" PRId64, noun, first, last);
}

/* As in "[2, 0:8]", where a range leaves its end out. */
static void add_subscript(struct indices_text *text, int rank, const int64_t *first,
                          const int64_t *last)
{
    for (int axis = 0; axis < rank; axis++) {
        add(text, "%s%" PRId64, axis ? ", " : "[", first[axis]);
        if (last[axis] != first[axis])
            add(text, ":%" PRId64, last[axis] + 1);
    }
    add(text, "]");
}

struct indices_text ot_indices_text(const struct compact_shape *shape, struct shared_bytes bytes)
{
    struct indices_text text = {""};
    if (!shape->rank)
        return text;
    int64_t first[MAX_NAMED_AXES], last[MAX_NAMED_AXES];
    int64_t count = bytes.count / shape->element_bytes, in_box = 1;
    find_index(shape, bytes.first, first);
    find_index(shape, bytes.last, last);
    for (int axis = 0; axis < shape->rank; axis++)
        in_box *= last[axis] < first[axis] ? 0 : last[axis] - first[axis] + 1;
    if (in_box != count) {
        add(&text, "%" PRId64 " elements from ", count);
        add_subscript(&text, shape->rank, first, first);
        add(&text, " to ");
        add_subscript(&text, shape->rank, last, last);
    } else if (shape->rank > 2) {
        add_subscript(&text, shape->rank, first, last);
    } else {
        add_range(&text, shape->rank == 1 ? "element" : "row", first[0], last[0]);
        if (shape->rank == 2 && last[1] - first[1] + 1 < shape->sizes[0])
            add_range(&text, ", column", first[1], last[1]);
    }
    return text;
}
