/* A safetensors file is a 64-bit length, a JSON header of that length, and the tensors' bytes,
 * row-major and little-endian. An error's cause starts with the file's path. */
#ifndef OT_SAFETENSORS_HEADER_H
#define OT_SAFETENSORS_HEADER_H

#include "core/diagnostic.h"
#include "core/dtype.h"

#include <jansson.h>

#define SAFETENSORS_SUFFIX ".safetensors"
#define SAFETENSORS_INDEX_SUFFIX ".index.json"
#define SAFETENSORS_METADATA "__metadata__"

enum { SAFETENSORS_LENGTH_BYTES = 8, SAFETENSORS_MAX_HEADER_BYTES = 100000000 };

struct stored_tensor {
    const char *name;
    const char *foreign_dtype; /* the file's name for a dtype that the library lacks, or null */
    optrace_dtype dtype;
    int rank;
    int64_t shape[OPTRACE_MAX_RANK]; /* not set if the rank is past the limit */
    int64_t start, bytes;            /* in the file */
    const struct shard *shard;
};

/* One open file. Its tensors' strings belong to the header. */
struct shard {
    char *path;
    int file;
    json_t *header;
    ARRAY(struct stored_tensor) tensors; /* in the order of their names */
};

/* These set the error. The first takes its cause from errno. */
bool ot_fail_on_file(const char *path, const char *verb);
bool ot_fail_on_json(const char *path, const char *part, const json_error_t *error);

/* Refuses a pipe or a device, without waiting for it. Gives -1 after an error. */
int ot_open_regular_file(const char *path, int64_t *bytes);
/* Opens a file and checks all of its header. Null after an error. */
struct shard *ot_shard_open(const char *path);
bool ot_shard_read(const struct shard *shard, int64_t start, void *data, size_t bytes);
/* Takes null. */
void ot_shard_close(struct shard *shard);

/* For a list in the order of its names. Null if there is none of that name. */
const struct stored_tensor *ot_find_stored(const struct stored_tensor *tensors, size_t count,
                                           const char *name);
void ot_sort_stored(struct stored_tensor *tensors, size_t count);

const char *ot_safetensors_dtype_name(optrace_dtype dtype);
bool ot_has_suffix(const char *text, const char *suffix);

#endif
