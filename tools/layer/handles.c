#include "handles.h"

#include "core/hash_table.h"

struct handle_entry {
    const void *handle;
    void *object;
    size_t count; /* of the program's references */
    UT_hash_handle hh;
};

static struct handle_entry *entry_of(const struct handle_table *table, const void *handle)
{
    struct handle_entry *entry = NULL;
    HASH_FIND_PTR(table->entries, &handle, entry);
    return entry;
}

static void remove_entry(struct handle_table *table, struct handle_entry *entry)
{
    HASH_DEL(table->entries, entry);
    table->let_go(entry->object);
    ot_free(entry);
}

void ot_handles_add(struct handle_table *table, const void *handle, void *object)
{
    struct handle_entry *entry = entry_of(table, handle);
    if (entry) {
        table->let_go(entry->object);
        entry->object = object;
        entry->count = 1;
        return;
    }
    entry = ot_alloc(sizeof *entry);
    if (entry) {
        *entry = (struct handle_entry){.handle = handle, .object = object, .count = 1};
        HASH_ADD_PTR(table->entries, handle, entry);
    }
    if (!entry || !entry->hh.tbl) {
        table->let_go(object);
        ot_free(entry);
    }
}

void *ot_handles_find(const struct handle_table *table, const void *handle)
{
    struct handle_entry *entry = entry_of(table, handle);
    return entry ? entry->object : NULL;
}

void ot_handles_retain(struct handle_table *table, const void *handle)
{
    ot_layer_lock();
    struct handle_entry *entry = entry_of(table, handle);
    if (entry)
        entry->count++;
    ot_layer_unlock();
}

void ot_handles_release(struct handle_table *table, const void *handle)
{
    ot_layer_lock();
    struct handle_entry *entry = entry_of(table, handle);
    if (entry && --entry->count == 0)
        remove_entry(table, entry);
    ot_layer_unlock();
}
