/* Writes safetensors files, whole or not at all. */
#ifndef OT_SAFETENSORS_WRITER_H
#define OT_SAFETENSORS_WRITER_H

#include "safetensors/header.h"

struct saved_tensor {
    const char *name;
    optrace_dtype dtype;
    int rank;
    const int64_t *shape;
    const void *source;
};

struct saved_tensors {
    struct saved_tensor *items; /* the writer puts them in the order that it likes */
    uint32_t count;
    /* Gives a tensor's bytes to ot_append, which sets errno, or else sets the error. */
    bool (*append)(int file, const void *source);
};

bool ot_safetensors_write(const char *path, const struct saved_tensors *tensors);
/* A shard has at most `shard_bytes` of data, unless it is one tensor. */
bool ot_safetensors_write_shards(const char *index_path, const struct saved_tensors *tensors,
                                 int64_t shard_bytes);

#endif
