/* The tensors of a safetensors file, or of the shards that an index lists. Once it is open nothing
 * in it changes, so any threads may read from it. */
#ifndef OT_SAFETENSORS_READER_H
#define OT_SAFETENSORS_READER_H

#include "safetensors/header.h"

struct safetensors {
    char *path;
    ARRAY(struct shard *) shards;
    ARRAY(struct stored_tensor) tensors; /* in the order of their names */
};

/* Whether the path is a folder, or ends as the name of a file or of an index does. */
bool ot_is_safetensors_path(const char *path);
/* A folder stands for its model.safetensors, or else for that file's index. Null after an error. */
struct safetensors *ot_safetensors_open(const char *path);
/* Takes null. */
void ot_safetensors_close(struct safetensors *file);
/* Fails if there is none of that name, or if the library has no such tensors. */
const struct stored_tensor *ot_safetensors_get(const struct safetensors *file, const char *name);

/* Gives an index's weight_map, from tensors' names to those of files, or null after an error. */
json_t *ot_read_weight_map(const char *path);
/* Gives the path of a file that an index names, from ot_alloc. */
char *ot_shard_path(const char *index_path, const char *name);

#endif
