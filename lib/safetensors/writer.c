#include "safetensors/writer.h"

#include "core/json_text.h"
#include "core/output_file.h"
#include "safetensors/reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* With the widest dtypes first, every tensor then starts at a multiple of its element's size. */
enum { DATA_ALIGNMENT = 64 };

struct shard_contents {
    struct saved_tensors tensors;
    struct text header;
};

static int64_t bytes_of(const struct saved_tensor *tensor)
{
    int64_t bytes = dtype_bytes(tensor->dtype);
    for (int axis = 0; axis < tensor->rank; axis++)
        bytes *= tensor->shape[axis];
    return bytes;
}

static bool fail_for_memory(void)
{
    return ot_fail(FAIL_HOST_MEMORY, "there is no memory for the header");
}

static bool check_name(const char *path, const char *name, json_t *earlier)
{
    if (strcmp(name, SAFETENSORS_METADATA) == 0)
        return ot_fail(FAIL_ARGUMENT, "%s: the format reserves the name '%s'", path, name);
    if (json_object_get(earlier, name))
        return ot_fail(FAIL_ARGUMENT, "%s: two tensors are named '%.200s'", path, name);
    json_error_t error;
    json_t *text = json_pack_ex(&error, 0, "s", name);
    if (!text && json_error_code(&error) == json_error_invalid_utf8)
        return ot_fail(FAIL_ARGUMENT, "%s: the name '%.200s' is not UTF-8", path, name);
    return json_object_set_new(earlier, name, text) == 0 || fail_for_memory();
}

static bool check_tensors(const char *path, const struct saved_tensors *tensors)
{
    if (__BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__)
        return ot_fail(FAIL_LIMIT, "%s: safetensors need a little-endian host", path);
    json_t *earlier = json_object();
    bool ok = true;
    for (uint32_t i = 0; ok && i < tensors->count; i++)
        ok = check_name(path, tensors->items[i].name, earlier);
    json_decref(earlier);
    return ok;
}

static int compare_widths(const void *first, const void *second)
{
    const struct saved_tensor *a = first, *b = second;
    int wider = (int)(dtype_bytes(b->dtype) - dtype_bytes(a->dtype));
    return wider ? wider : strcmp(a->name, b->name);
}

static void describe_tensor(struct text *header, const struct saved_tensor *tensor, int64_t start)
{
    ot_text_add(header, ",");
    ot_text_add_json(header, json_string(tensor->name));
    ot_text_printf(header, ":{\"dtype\":\"%s\",\"shape\":[",
                   ot_safetensors_dtype_name(tensor->dtype));
    for (int axis = 0; axis < tensor->rank; axis++)
        ot_text_printf(header, "%s%" PRId64, axis ? "," : "", tensor->shape[axis]);
    ot_text_printf(header, "],\"data_offsets\":[%" PRId64 ",%" PRId64 "]}", start,
                   start + bytes_of(tensor));
}

/* The transformers package asks for the metadata, which says that the layout is PyTorch's. */
static bool make_header(const char *path, struct shard_contents *shard)
{
    struct text *header = &shard->header;
    ot_text_printf(header, "%*s{\"%s\":{\"format\":\"pt\"}", SAFETENSORS_LENGTH_BYTES, "",
                   SAFETENSORS_METADATA);
    int64_t start = 0;
    for (uint32_t i = 0; i < shard->tensors.count; i++) {
        if (start > INT64_MAX - bytes_of(&shard->tensors.items[i]))
            return ot_fail(FAIL_LIMIT, "%s: no file can hold these tensors", path);
        describe_tensor(header, &shard->tensors.items[i], start);
        start += bytes_of(&shard->tensors.items[i]);
    }
    ot_text_printf(header, "}%*s", (int)(DATA_ALIGNMENT - 1 - header->bytes.count % DATA_ALIGNMENT),
                   "");
    if (header->failed)
        return fail_for_memory();
    uint64_t length = header->bytes.count - SAFETENSORS_LENGTH_BYTES;
    memcpy(header->bytes.items, &length, sizeof length);
    return length <= SAFETENSORS_MAX_HEADER_BYTES ||
           ot_fail(FAIL_LIMIT, "%s: the header would pass the limit of %d bytes", path,
                   SAFETENSORS_MAX_HEADER_BYTES);
}

static bool fill_shard(int file, const void *argument)
{
    const struct shard_contents *shard = argument;
    bool ok = !ot_failed() && ot_append(file, shard->header.bytes.items, shard->header.bytes.count);
    for (uint32_t i = 0; ok && i < shard->tensors.count; i++)
        ok = shard->tensors.append(file, shard->tensors.items[i].source);
    return ok;
}

static bool write_shard(const char *path, struct saved_tensors tensors)
{
    struct shard_contents shard = {.tensors = tensors};
    if (tensors.count)
        qsort(tensors.items, tensors.count, sizeof *tensors.items, compare_widths);
    bool ok = make_header(path, &shard) && (ot_write_file_with(path, fill_shard, &shard, 0666) ||
                                            ot_fail_on_file(path, "write"));
    ot_text_release(&shard.header);
    return ok;
}

bool ot_safetensors_write(const char *path, const struct saved_tensors *tensors)
{
    return check_tensors(path, tensors) && write_shard(path, *tensors);
}

/* Several files cannot be replaced in one step. So the new shards take names that no file has, the
 * index is replaced, and only then do the old shards go. */
struct shard_set {
    const char *index_path;
    int stem_length; /* of the index's path, without its suffixes */
    unsigned count, version;
};

static struct saved_tensors shard_after(const struct saved_tensors *all, uint32_t first,
                                        int64_t shard_bytes)
{
    struct saved_tensors shard = {all->items + first, 1, all->append};
    for (int64_t room = shard_bytes - bytes_of(shard.items);
         first + shard.count < all->count && bytes_of(&shard.items[shard.count]) <= room;)
        room -= bytes_of(&shard.items[shard.count++]);
    return shard;
}

static char *path_in_set(const struct shard_set *set, unsigned shard)
{
    struct text path = {0};
    ot_text_printf(&path, "%.*s", set->stem_length, set->index_path);
    if (set->version > 1)
        ot_text_printf(&path, "-v%u", set->version);
    ot_text_printf(&path, "-%05u-of-%05u" SAFETENSORS_SUFFIX, shard + 1, set->count);
    return ot_text_take(&path);
}

static const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool lists_file(json_t *map, const char *path)
{
    for (void *at = json_object_iter(map); at; at = json_object_iter_next(map, at))
        if (strcmp(json_string_value(json_object_iter_value(at)), file_name(path)) == 0)
            return true;
    return false;
}

static bool has_taken_name(const struct shard_set *set, json_t *old_map)
{
    bool is_taken = false;
    for (unsigned i = 0; !is_taken && i < set->count; i++) {
        char *path = path_in_set(set, i);
        is_taken = path && (access(path, F_OK) == 0 || lists_file(old_map, path));
        ot_free(path);
    }
    return is_taken;
}

static bool write_index(const char *path, const struct saved_tensors *tensors, json_t *map)
{
    json_int_t bytes = 0;
    for (uint32_t i = 0; i < tensors->count; i++)
        bytes += bytes_of(&tensors->items[i]);
    struct text index = {0};
    ot_text_add_json(&index,
                     json_pack("{s{sI}sO}", "metadata", "total_size", bytes, "weight_map", map));
    ot_text_add(&index, "\n");
    bool ok = index.failed ? fail_for_memory()
                           : ot_write_file(path, index.bytes.items, index.bytes.count, 0666) ||
                                 ot_fail_on_file(path, "write");
    ot_text_release(&index);
    return ok;
}

static bool write_listed_shard(const char *path, struct saved_tensors shard, json_t *map)
{
    for (uint32_t i = 0; i < shard.count; i++)
        if (json_object_set_new(map, shard.items[i].name, json_string(file_name(path))))
            return ot_fail(FAIL_ARGUMENT, "%s: the name is not UTF-8, or memory has run out", path);
    return write_shard(path, shard);
}

/* An index may also list files that others use, so only those that are named after it go. */
static void remove_listed_shards(const struct shard_set *set, json_t *map)
{
    int folder_length = (int)(file_name(set->index_path) - set->index_path);
    const char *name;
    size_t length = (size_t)(set->stem_length - folder_length);
    json_t *value;
    json_object_foreach (map, name, value) {
        const char *shard = json_string_value(value);
        char path[PATH_MAX];
        if (strncmp(shard, set->index_path + folder_length, length) == 0 && shard[length] == '-' &&
            strstr(shard + length, "-of-") && ot_has_suffix(shard, SAFETENSORS_SUFFIX) &&
            snprintf(path, sizeof path, "%.*s%s", folder_length, set->index_path, shard) < PATH_MAX)
            unlink(path);
    }
}

static bool write_set(const struct shard_set *set, const struct saved_tensors *tensors,
                      int64_t shard_bytes, json_t *map)
{
    bool ok = !ot_failed();
    for (uint32_t first = 0, i = 0; ok && i < set->count; i++) {
        struct saved_tensors shard = shard_after(tensors, first, shard_bytes);
        char *path = path_in_set(set, i);
        ok = path && write_listed_shard(path, shard, map);
        ot_free(path);
        first += shard.count;
    }
    return ok && write_index(set->index_path, tensors, map);
}

/* A file that is no index is replaced like any other. */
static json_t *old_weight_map(const char *index_path)
{
    json_t *map = ot_read_weight_map(index_path);
    ot_take_error(FAIL_ARGUMENT);
    return map;
}

bool ot_safetensors_write_shards(const char *index_path, const struct saved_tensors *tensors,
                                 int64_t shard_bytes)
{
    static const char both_suffixes[] = SAFETENSORS_SUFFIX SAFETENSORS_INDEX_SUFFIX;
    const char *suffix =
        ot_has_suffix(index_path, both_suffixes) ? both_suffixes : SAFETENSORS_INDEX_SUFFIX;
    if (!ot_has_suffix(index_path, suffix))
        return ot_fail_with_hint(FAIL_ARGUMENT, "the usual name is model.safetensors.index.json",
                                 "%s: an index's name must end in %s", index_path, suffix);
    if (!check_tensors(index_path, tensors))
        return false;
    struct shard_set set = {index_path, (int)(strlen(index_path) - strlen(suffix)), 0, 1};
    for (uint32_t first = 0; first < tensors->count; set.count++)
        first += shard_after(tensors, first, shard_bytes).count;
    json_t *old = old_weight_map(index_path), *map = json_object();
    while (has_taken_name(&set, old))
        set.version++;
    bool ok = (map || fail_for_memory()) && write_set(&set, tensors, shard_bytes, map);
    remove_listed_shards(&set, ok ? old : map);
    json_decref(old);
    json_decref(map);
    return ok;
}
