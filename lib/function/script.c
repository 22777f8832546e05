#include "function/script.h"

#include <string.h>

static size_t words_for(size_t bytes)
{
    return (bytes + 7) / 8;
}

static bool add_bytes(struct script *script, uint64_t length, const void *data, size_t bytes)
{
    size_t words = words_for(bytes);
    if (!ARRAY_RESERVE(script->words, 1 + words))
        return false;
    uint64_t *at = script->words.items + script->words.count;
    /* Scripts are compared word by word. */
    at[words] = 0;
    at[0] = length;
    if (bytes)
        memcpy(at + 1, data, bytes);
    script->words.count += 1 + (uint32_t)words;
    return true;
}

bool ot_script_add_data(struct script *script, enum op_type type, union op_value value)
{
    const struct type_form *form = &ot_type_forms[type];
    if (form->form == FORM_NUMBER)
        return ARRAY_PUSH(script->words, (uint64_t)value.whole);
    if (form->form == FORM_NUMBERS)
        return add_bytes(script, value.list.count, value.list.items,
                         value.list.count * (size_t)form->number_bytes);
    size_t bytes = value.string ? strlen(value.string) + 1 : 0;
    return add_bytes(script, bytes, value.string, bytes);
}

union op_value ot_script_read(enum op_type type, const uint64_t **at)
{
    const struct type_form *form = &ot_type_forms[type];
    uint64_t first = *(*at)++;
    const uint64_t *rest = *at;
    switch (form->form) {
    case FORM_STRING:
        *at += words_for(first);
        return (union op_value){.string = first ? (const char *)rest : NULL};
    case FORM_NUMBERS:
    case FORM_HANDLES:
        *at += form->form == FORM_HANDLES ? first : words_for(first * (size_t)form->number_bytes);
        return (union op_value){.list = {(void *)rest, first}};
    default:
        return (union op_value){.handle = first};
    }
}

void ot_script_release(struct script *script)
{
    for (uint32_t i = 0; i < script->calls.count; i++)
        if (script->calls.items[i].step)
            script->calls.items[i].step->release(script->calls.items[i].step);
    ARRAY_RELEASE(script->calls);
    ARRAY_RELEASE(script->words);
    ARRAY_RELEASE(script->outside);
    ARRAY_RELEASE(script->outputs);
}
