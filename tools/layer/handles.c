#include "handles.h"

#include "core/hash_table.h"

struct handle_entry {
    const void *handle;
    void *object;
    size_t count; /* of the program's references */
    UT_hash_handle hh;
};

/* Every call looks up several handles, so this is cheaper than the library's usual hash. */
static unsigned hash_of(const void *handle)
{
    return (unsigned)((uintptr_t)handle * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

static struct handle_entry *entry_of(const struct handle_table *table, const void *handle)
{
    struct handle_entry *entry = NULL;
    HASH_FIND_BYHASHVALUE(hh, table->entries, &handle, sizeof handle, hash_of(handle), entry);
    return entry;
}

/* The latest one stays in the table, empty. Drivers often give its handle out next, and uthash
 * would free and remake a table that keeps falling empty. */
static void remove_entry(struct handle_table *table, struct handle_entry *entry)
{
    table->let_go(entry->object);
    entry->object = NULL;
    if (table->spare) {
        HASH_DEL(table->entries, table->spare);
        ot_free(table->spare);
    }
    table->spare = entry;
}

void ot_handles_add(struct handle_table *table, const void *handle, void *object)
{
    struct handle_entry *entry = entry_of(table, handle);
    if (entry) {
        if (entry == table->spare)
            table->spare = NULL;
        else
            table->let_go(entry->object);
        entry->object = object;
        entry->count = 1;
        return;
    }
    entry = ot_alloc(sizeof *entry);
    if (entry) {
        *entry = (struct handle_entry){.handle = handle, .object = object, .count = 1};
        HASH_ADD_BYHASHVALUE(hh, table->entries, handle, sizeof handle, hash_of(handle), entry);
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
    if (entry && entry->object)
        entry->count++;
    ot_layer_unlock();
}

void ot_handles_release(struct handle_table *table, const void *handle)
{
    ot_layer_lock();
    struct handle_entry *entry = entry_of(table, handle);
    if (entry && entry->object && --entry->count == 0)
        remove_entry(table, entry);
    ot_layer_unlock();
}
