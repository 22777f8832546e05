/* The start and the end of a call from Fortran, and its errors. */
#include "binding.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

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
