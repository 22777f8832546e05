/* The library's errors in Fortran's terms: its order of axes, and counting from 1. */
#include "binding.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct writer {
    char text[TEXT_BYTES];
    size_t length;
};

struct shape {
    int rank;
    long long sizes[CFI_MAX_RANK];
};

static void put(struct writer *out, const char *before, const long long *number)
{
    char *end = out->text + out->length;
    size_t room = sizeof out->text - out->length;
    if (number)
        snprintf(end, room, "%s%lld", before, *number);
    else
        snprintf(end, room, "%s", before);
    out->length += strlen(end);
}

/* These two move past what they have read, and only if all of it is there. */
static bool take_number(const char **text, const char *before, long long *number)
{
    size_t length = strlen(before);
    if (strncmp(*text, before, length) != 0 || !strspn(*text + length, "-0123456789"))
        return false;
    char *end;
    *number = strtoll(*text + length, &end, 10);
    if (end == *text + length)
        return false;
    *text = end;
    return true;
}

static bool take_shape(const char **text, struct shape *shape)
{
    const char *at = *text + 1;
    shape->rank = 0;
    while (**text == '[' && shape->rank < CFI_MAX_RANK &&
           take_number(&at, shape->rank ? ", " : "", &shape->sizes[shape->rank]))
        shape->rank++;
    if (**text != '[' || *at != ']')
        return false;
    *text = at + 1;
    return true;
}

static int rank_of_first_shape(const char *text)
{
    struct shape shape;
    for (; *text; text++)
        if (take_shape(&text, &shape))
            return shape.rank;
    return 0;
}

/* Our axes reach the library negated. It may have counted one from the front of a shape since. */
static long long axis_from_one(long long axis, const char *rest, const char *message)
{
    int rank = rank_of_first_shape(rest) ? rank_of_first_shape(rest) : rank_of_first_shape(message);
    return axis < 0 ? -(axis + (axis == LLONG_MIN)) : axis < rank ? rank - axis : axis;
}

static void translate_one(struct writer *out, const char **text, const char *message)
{
    struct shape shape;
    long long number, other;
    const char *at = *text;
    if (take_shape(text, &shape)) {
        put(out, "(", NULL);
        for (int axis = shape.rank - 1; axis >= 0; axis--)
            put(out, axis == shape.rank - 1 ? "" : ", ", &shape.sizes[axis]);
        put(out, ")", NULL);
    } else if (take_number(text, "axis ", &number)) {
        put(out, "axis ", &(long long){axis_from_one(number, *text, message)});
    } else if (take_number(text, "the index ", &number)) {
        put(out, "the index ", &(long long){number + (number < LLONG_MAX)});
    } else if (take_number(text, ": start ", &number)) {
        put(out, ": start ", &(long long){number + (number < LLONG_MAX)});
    } else if (take_number(&at, "is not between -", &number) && take_number(&at, " and ", &other) &&
               other == number - 1) {
        put(out, "is not between 1 and ", &number);
        *text = at;
    } else {
        put(out, (char[]){*(*text)++, '\0'}, NULL);
    }
}

static const char *in_fortran_terms(const char *message)
{
    static _Thread_local struct writer out;
    out.text[out.length = 0] = '\0';
    for (const char *text = message; *text;)
        translate_one(&out, &text, message);
    return out.text;
}

EXPORTED const char *optrace_fortran_error_text(int part)
{
    const optrace_diagnostic *error = optrace_error();
    if (!error)
        return NULL;
    return part == 0 ? in_fortran_terms(error->message) : part == 1 ? error->hint : error->kind;
}
