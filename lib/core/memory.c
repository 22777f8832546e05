#include "core/memory.h"

#include "core/diagnostic.h"

#include <stdlib.h>
#include <string.h>

static void *checked(void *memory, size_t bytes)
{
    if (!memory)
        ot_fail(FAIL_HOST_MEMORY, "the host has no room for %zu more bytes", bytes);
    return memory;
}

void *ot_try_alloc(size_t bytes)
{
    return malloc(bytes ? bytes : 1);
}

void *ot_alloc(size_t bytes)
{
    return checked(ot_try_alloc(bytes), bytes);
}

void *ot_alloc_zeroed(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1), count * size);
}

void *ot_duplicate(const void *data, size_t bytes)
{
    void *copy = ot_alloc(bytes);
    if (copy && bytes)
        memcpy(copy, data, bytes);
    return copy;
}

char *ot_duplicate_string(const char *string)
{
    return ot_duplicate(string, strlen(string) + 1);
}

void ot_free(void *memory)
{
    free(memory);
}

bool ot_array_grow(void *items_address, uint32_t *capacity, size_t wanted, size_t item_size)
{
    if (wanted > INT32_MAX)
        return ot_fail(FAIL_LIMIT, "an internal list would pass %d entries", INT32_MAX);
    size_t grown = *capacity ? 2 * (size_t)*capacity : 4;
    if (grown < wanted)
        grown = wanted;
    void *items;
    memcpy(&items, items_address, sizeof items);
    items = checked(realloc(items, grown * item_size), grown * item_size);
    if (!items)
        return false;
    memcpy(items_address, &items, sizeof items);
    *capacity = (uint32_t)grown;
    return true;
}
