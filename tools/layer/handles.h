/* The layer's object for each handle that the program holds. An entry goes before the driver sees
 * the last release, so a handle that the driver gives out again never meets its past. */
#ifndef OT_LAYER_HANDLES_H
#define OT_LAYER_HANDLES_H

#include "layer.h"

struct handle_table {
    struct handle_entry *entries, *spare;
    void (*let_go)(void *object);
};

/* These need the lock. The table takes over the object, even when memory runs out. */
void ot_handles_add(struct handle_table *table, const void *handle, void *object);
void *ot_handles_find(const struct handle_table *table, const void *handle);

/* These take the lock. */
void ot_handles_retain(struct handle_table *table, const void *handle);
void ot_handles_release(struct handle_table *table, const void *handle);

#endif
