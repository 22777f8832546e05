#include "safetensors/reader.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define INDEX_HINT "download or save the index and its shards again"

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool ot_is_safetensors_path(const char *path)
{
    return ot_has_suffix(path, SAFETENSORS_SUFFIX) ||
           ot_has_suffix(path, SAFETENSORS_INDEX_SUFFIX) || is_folder(path);
}

static json_t *read_index(const char *path)
{
    int64_t bytes;
    int file = ot_open_regular_file(path, &bytes);
    if (file < 0)
        return NULL;
    FILE *stream = NULL;
    if (bytes > SAFETENSORS_MAX_HEADER_BYTES)
        ot_fail_with_hint(FAIL_ARGUMENT, INDEX_HINT, "%s: an index may have at most %d bytes", path,
                          SAFETENSORS_MAX_HEADER_BYTES);
    else if (!(stream = fdopen(file, "r")))
        ot_fail_on_file(path, "read");
    if (!stream) {
        close(file);
        return NULL;
    }
    json_error_t error;
    json_t *index = json_loadf(stream, JSON_REJECT_DUPLICATES, &error);
    fclose(stream);
    if (!index)
        ot_fail_on_json(path, "index", &error);
    return index;
}

/* An index comes from a stranger as the weights do, so it may name no file outside its folder. */
static bool check_weight_map(const char *path, json_t *map)
{
    if (!json_is_object(map))
        return ot_fail_with_hint(FAIL_ARGUMENT, INDEX_HINT, "%s: the index has no weight_map",
                                 path);
    const char *name;
    json_t *value;
    json_object_foreach (map, name, value) {
        const char *shard = json_string_value(value);
        if (!shard || !*shard || *shard == '/' || strstr(shard, "../"))
            return ot_fail_with_hint(FAIL_ARGUMENT, INDEX_HINT,
                                     "%s: the index gives '%.200s' no file in its own folder", path,
                                     name);
    }
    return true;
}

json_t *ot_read_weight_map(const char *path)
{
    json_t *index = read_index(path), *map = json_object_get(index, "weight_map");
    map = index && check_weight_map(path, map) ? json_incref(map) : NULL;
    json_decref(index);
    return map;
}

char *ot_shard_path(const char *index_path, const char *name)
{
    const char *slash = strrchr(index_path, '/');
    struct text path = {0};
    ot_text_printf(&path, "%.*s%s", slash ? (int)(slash + 1 - index_path) : 0, index_path, name);
    return ot_text_take(&path);
}

static const struct shard *shard_at(struct safetensors *file, const char *path)
{
    for (uint32_t i = file->shards.count; i--;)
        if (strcmp(file->shards.items[i]->path, path) == 0)
            return file->shards.items[i];
    struct shard *shard = ARRAY_RESERVE(file->shards, 1) ? ot_shard_open(path) : NULL;
    if (shard)
        file->shards.items[file->shards.count++] = shard;
    return shard;
}

static bool add_listed(struct safetensors *file, const char *name, const char *shard_name)
{
    char *path = ot_shard_path(file->path, shard_name);
    const struct shard *shard = path ? shard_at(file, path) : NULL;
    ot_free(path);
    if (!shard)
        return false;
    const struct stored_tensor *tensor =
        ot_find_stored(shard->tensors.items, shard->tensors.count, name);
    return tensor ? ARRAY_PUSH(file->tensors, *tensor)
                  : ot_fail_with_hint(FAIL_ARGUMENT, INDEX_HINT,
                                      "%s: the index puts '%.200s' in %s, which does not have it",
                                      file->path, name, shard->path);
}

static void open_shards(struct safetensors *file)
{
    json_t *map = ot_read_weight_map(file->path), *shard_name;
    const char *name;
    json_object_foreach (map, name, shard_name)
        if (!add_listed(file, name, json_string_value(shard_name)))
            break;
    json_decref(map);
    ot_sort_stored(file->tensors.items, file->tensors.count);
}

static void open_single(struct safetensors *file)
{
    const struct shard *shard = shard_at(file, file->path);
    for (uint32_t i = 0; shard && i < shard->tensors.count; i++)
        if (!ARRAY_PUSH(file->tensors, shard->tensors.items[i]))
            return;
}

static char *find_in_folder(const char *folder)
{
    struct text path = {0};
    ot_text_printf(&path, "%s/model" SAFETENSORS_SUFFIX, folder);
    if (access(ot_text_string(&path), F_OK) != 0)
        ot_text_add(&path, SAFETENSORS_INDEX_SUFFIX);
    if (!path.failed && access(ot_text_string(&path), F_OK) != 0) {
        ot_text_release(&path);
        ot_fail_with_hint(FAIL_ARGUMENT, "name the file itself, or fetch the safetensors weights",
                          "%s: the folder has no model.safetensors, and no index of shards",
                          folder);
        return NULL;
    }
    return ot_text_take(&path);
}

struct safetensors *ot_safetensors_open(const char *path)
{
    if (__BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__) {
        ot_fail(FAIL_LIMIT, "%s: safetensors need a little-endian host", path);
        return NULL;
    }
    struct safetensors *file = ot_alloc_zeroed(1, sizeof *file);
    if (file)
        file->path = is_folder(path) ? find_in_folder(path) : ot_duplicate_string(path);
    if (file && file->path)
        (ot_has_suffix(file->path, SAFETENSORS_INDEX_SUFFIX) ? open_shards : open_single)(file);
    if (!ot_failed())
        return file;
    ot_safetensors_close(file);
    return NULL;
}

void ot_safetensors_close(struct safetensors *file)
{
    if (!file)
        return;
    for (uint32_t i = 0; i < file->shards.count; i++)
        ot_shard_close(file->shards.items[i]);
    ARRAY_RELEASE(file->shards);
    ARRAY_RELEASE(file->tensors);
    ot_free(file->path);
    ot_free(file);
}

const struct stored_tensor *ot_safetensors_get(const struct safetensors *file, const char *name)
{
    const struct stored_tensor *tensor =
        ot_find_stored(file->tensors.items, file->tensors.count, name);
    if (!tensor)
        ot_fail_with_hint(FAIL_ARGUMENT, "names must match exactly",
                          "%s: it has no tensor '%.200s'", file->path, name);
    else if (tensor->foreign_dtype)
        ot_fail_with_hint(FAIL_DTYPE, "save it again in a dtype that the library has",
                          "%s: '%.200s' has the dtype %.40s, which is not supported",
                          tensor->shard->path, name, tensor->foreign_dtype);
    else if (tensor->rank > OPTRACE_MAX_RANK)
        ot_fail(FAIL_LIMIT, "%s: '%.200s' has %d axes, and the limit is %d", tensor->shard->path,
                name, tensor->rank, OPTRACE_MAX_RANK);
    else
        return tensor;
    return NULL;
}
