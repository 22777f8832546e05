/* The start and the end of a call from Fortran, and its errors. */
#include "binding.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TEXT_BYTES = 2048 };

void ot_fortran_begin_call(struct call *call, const char *name, const void *site)
{
    call->name = name;
    call->tensor_count = call->block_count = 0;
    optrace_set_call_site(site);
}

void ot_fortran_end_call(struct call *call, optrace_scope arena)
{
    for (int i = 0; i < call->tensor_count; i++)
        optrace_free(call->tensors[i]);
    for (int i = 0; i < call->block_count; i++)
        free(call->blocks[i]);
    if (arena.id)
        optrace_exit(arena);
    optrace_set_call_site(NULL);
}

void ot_fortran_fail(const struct call *call, const char *kind, const char *format, ...)
{
    char text[TEXT_BYTES];
    size_t length = (size_t)snprintf(text, sizeof text, "%s: ", call->name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + length, sizeof text - length, format, arguments);
    va_end(arguments);
    optrace_set_error(kind, text);
}

void *ot_fortran_allocate(struct call *call, size_t bytes)
{
    void *block = call->block_count < MAX_HELD ? malloc(bytes + 1) : NULL;
    if (block)
        call->blocks[call->block_count++] = block;
    else
        ot_fortran_fail(call, "out_of_host_memory", "there is no memory for %zu bytes", bytes);
    return block;
}

optrace_tensor ot_fortran_hold(struct call *call, optrace_tensor tensor)
{
    if (call->tensor_count < MAX_HELD)
        return call->tensors[call->tensor_count++] = tensor;
    optrace_free(tensor);
    ot_fortran_fail(call, "limit", "it has too many arguments");
    return (optrace_tensor){0};
}

EXPORTED bool optrace_fortran_failed(void)
{
    return optrace_error();
}

static void reverse(char *first, char *last)
{
    for (; first < last; first++, last--) {
        char letter = *first;
        *first = *last;
        *last = letter;
    }
}

/* Turns "[3, 20]" into "(20, 3)": all is reversed, and then each number and separator is put right.
 */
static void reverse_shape(char *open, char *close)
{
    reverse(open + 1, close - 1);
    for (char *part = open + 1, *end; part < close; part = end) {
        end = part + (*part == ' ' ? 2 : strcspn(part, " ]"));
        reverse(part, end - 1);
    }
    *open = '(';
    *close = ')';
}

/* The library writes shapes in C's order, and our axes reach it negated. */
static const char *in_fortran_terms(const char *message)
{
    static _Thread_local char text[TEXT_BYTES];
    snprintf(text, sizeof text, "%s", message);
    for (char *open = text; (open = strchr(open, '[')); open++) {
        char *close = open + 1;
        for (size_t digits; (digits = strspn(close, "-0123456789"));)
            close += digits + (strncmp(close + digits, ", ", 2) == 0 ? 2 : 0);
        if (*close == ']' && close[-1] != ' ')
            reverse_shape(open, close);
    }
    for (char *axis = text; (axis = strstr(axis, "axis -"));)
        memmove(axis + 5, axis + 6, strlen(axis + 6) + 1);
    return text;
}

EXPORTED const char *optrace_fortran_error_text(int part)
{
    const optrace_diagnostic *error = optrace_error();
    if (!error)
        return NULL;
    return part == 0 ? in_fortran_terms(error->message) : part == 1 ? error->hint : error->kind;
}
