/* Any bytes as a safetensors file, and as an index. The tensors of a file that is accepted can be
 * read and written, and read back the same. */
#include "fuzz/target.h"

#include "safetensors/reader.h"
#include "safetensors/writer.h"

#include <string.h>

static void *data_of(const struct stored_tensor *tensor)
{
    void *data = ot_alloc((size_t)tensor->bytes + 1);
    require(data && ot_shard_read(tensor->shard, tensor->start, data, (size_t)tensor->bytes),
            "a tensor lies inside its file");
    return data;
}

static bool append_stored(int file, const void *source)
{
    const struct stored_tensor *tensor = source;
    void *data = data_of(tensor);
    bool ok = ot_append(file, data, (size_t)tensor->bytes);
    ot_free(data);
    return ok;
}

static void require_equal(const struct stored_tensor *a, const struct stored_tensor *b)
{
    require(b && a->dtype == b->dtype && a->rank == b->rank && a->bytes == b->bytes &&
                memcmp(a->shape, b->shape, sizeof a->shape) == 0,
            "a tensor keeps its dtype and shape");
    void *first = data_of(a), *second = data_of(b);
    require(memcmp(first, second, (size_t)a->bytes) == 0, "a tensor keeps its data");
    ot_free(first);
    ot_free(second);
}

static void write_and_compare(const struct safetensors *file)
{
    struct saved_tensors saved = {ot_alloc_zeroed(file->tensors.count + 1, sizeof *saved.items), 0,
                                  append_stored};
    for (uint32_t i = 0; i < file->tensors.count; i++) {
        const struct stored_tensor *t = ot_safetensors_get(file, file->tensors.items[i].name);
        if (t)
            saved.items[saved.count++] =
                (struct saved_tensor){t->name, t->dtype, t->rank, t->shape, t};
        else
            require_clear_refusal();
    }
    const char *copy = file_of("", 0);
    require(ot_safetensors_write(copy, &saved), "it can be written");
    struct safetensors *again = ot_safetensors_open(copy);
    require(again && again->tensors.count == saved.count, "what was written can be read");
    for (uint32_t i = 0; i < saved.count; i++)
        require_equal(saved.items[i].source, ot_safetensors_get(again, saved.items[i].name));
    ot_safetensors_close(again);
    ot_free(saved.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    const char *path = file_of(data, bytes);
    json_t *map = ot_read_weight_map(path);
    if (!map)
        require_clear_refusal();
    json_decref(map);
    struct safetensors *file = ot_safetensors_open(path);
    if (file)
        write_and_compare(file);
    else
        require_clear_refusal();
    ot_safetensors_close(file);
    return 0;
}
