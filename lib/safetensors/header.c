#include "safetensors/header.h"

#include "core/geometry.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DAMAGE_HINT "download or save the file again"
#define REFUSE(shard, format, ...) \
    ot_fail_with_hint(FAIL_ARGUMENT, DAMAGE_HINT, "%s: " format, (shard)->path, __VA_ARGS__)

const char *ot_safetensors_dtype_name(optrace_dtype dtype)
{
    static const char *const names[DTYPE_COUNT] = DTYPE_SAFETENSORS_NAMES;
    return names[dtype];
}

bool ot_has_suffix(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

bool ot_fail_on_file(const char *path, const char *verb)
{
    return ot_fail_with_hint(FAIL_ARGUMENT, "check the path and its permissions",
                             "%s: cannot %s it: %s", path, verb, strerror(errno));
}

bool ot_fail_on_json(const char *path, const char *part, const json_error_t *error)
{
    if (!*error->text || json_error_code(error) == json_error_out_of_memory)
        return ot_fail(FAIL_HOST_MEMORY, "%s: there is no memory for its %s", path, part);
    return ot_fail_with_hint(FAIL_ARGUMENT, DAMAGE_HINT, "%s: the %s is damaged at its byte %d: %s",
                             path, part, error->position, error->text);
}

int ot_open_regular_file(const char *path, int64_t *bytes)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0) {
        ot_fail_on_file(path, "open");
    } else if (!S_ISREG(status.st_mode)) {
        ot_fail_with_hint(FAIL_ARGUMENT, "tensors are read by their place, so store them in a file",
                          "%s: it is no regular file", path);
    } else {
        *bytes = status.st_size;
        return file;
    }
    if (file >= 0)
        close(file);
    return -1;
}

bool ot_shard_read(const struct shard *shard, int64_t start, void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t got = pread(shard->file, (char *)data + done, bytes - done, start + (off_t)done);
        if (got == 0)
            return REFUSE(shard, "%s", "the file has been cut short since it was opened");
        if (got < 0 && errno != EINTR)
            return ot_fail_on_file(shard->path, "read");
        done += got < 0 ? 0 : (size_t)got;
    }
    return true;
}

/* Other files that stand where weights are expected. */
static bool refuse_other_format(const struct shard *shard, const uint8_t *start)
{
    static const struct {
        const char *magic, *what, *hint;
    } formats[] = {
        {"version ", "a Git LFS pointer", "fetch the file itself, with 'git lfs pull'"},
        {"PK\3\4", "a zip archive", "convert a PyTorch checkpoint with the safetensors package"},
        {"\x93NUMPY", "a .npy file", "give it a name that ends in .npy"},
        {"GGUF", "a GGUF file", "fetch the model's safetensors files"},
        {"\x1f\x8b\x08", "gzipped", "unpack it with gunzip"},
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (memcmp(start, formats[i].magic, strlen(formats[i].magic)) == 0)
            return ot_fail_with_hint(FAIL_ARGUMENT, formats[i].hint,
                                     "%s: this is %s, and no safetensors file", shard->path,
                                     formats[i].what);
    return false;
}

/* Gives 0 after an error. */
static size_t read_header_length(const struct shard *shard, int64_t file_bytes)
{
    uint8_t start[SAFETENSORS_LENGTH_BYTES];
    if (file_bytes < SAFETENSORS_LENGTH_BYTES)
        return REFUSE(shard, "the file is %s", file_bytes ? "cut short in its start" : "empty");
    if (!ot_shard_read(shard, 0, start, sizeof start))
        return 0;
    uint64_t length = 0, room = (uint64_t)file_bytes - sizeof start;
    for (size_t i = sizeof start; i--;)
        length = length << 8 | start[i];
    if (length && length <= SAFETENSORS_MAX_HEADER_BYTES && length <= room)
        return (size_t)length;
    refuse_other_format(shard, start);
    if (!length || length > SAFETENSORS_MAX_HEADER_BYTES)
        return REFUSE(shard, "the header claims %" PRIu64 " bytes, and it may have 1 to %d", length,
                      SAFETENSORS_MAX_HEADER_BYTES);
    return REFUSE(
        shard, "the file is cut short: its header should have %" PRIu64 " bytes, but has %" PRIu64,
        length, room);
}

static bool parse_header(struct shard *shard, size_t length)
{
    char *text = ot_alloc(length);
    json_error_t error;
    if (text && ot_shard_read(shard, SAFETENSORS_LENGTH_BYTES, text, length) &&
        !(shard->header = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error)))
        ot_fail_on_json(shard->path, "header", &error);
    ot_free(text);
    return shard->header &&
           (json_is_object(shard->header) || REFUSE(shard, "%s", "the header is no JSON object"));
}

static bool is_count(const json_t *value)
{
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

static bool take_dtype(struct stored_tensor *tensor, const json_t *entry)
{
    const char *name = json_string_value(json_object_get(entry, "dtype"));
    if (!name)
        return REFUSE(tensor->shard, "'%.200s' has no dtype", tensor->name);
    for (tensor->dtype = 0; (int)tensor->dtype < DTYPE_COUNT; tensor->dtype++)
        if (strcmp(name, ot_safetensors_dtype_name(tensor->dtype)) == 0)
            return true;
    tensor->dtype = OPTRACE_U8;
    tensor->foreign_dtype = name;
    return true;
}

static bool take_offsets(struct stored_tensor *tensor, const json_t *entry)
{
    const json_t *offsets = json_object_get(entry, "data_offsets");
    const json_t *start = json_array_get(offsets, 0), *end = json_array_get(offsets, 1);
    if (json_array_size(offsets) != 2 || !is_count(start) || !is_count(end) ||
        json_integer_value(end) < json_integer_value(start))
        return REFUSE(tensor->shard, "the data_offsets of '%.200s' are no start and end",
                      tensor->name);
    tensor->start = json_integer_value(start);
    tensor->bytes = json_integer_value(end) - tensor->start;
    return true;
}

static bool take_shape(struct stored_tensor *tensor, const json_t *entry)
{
    const json_t *shape = json_object_get(entry, "shape");
    if (!json_is_array(shape))
        return REFUSE(tensor->shard, "'%.200s' has no shape", tensor->name);
    int64_t elements = 1;
    bool is_empty = false;
    for (; (size_t)tensor->rank < json_array_size(shape); tensor->rank++) {
        const json_t *size = json_array_get(shape, (size_t)tensor->rank);
        int64_t length = json_integer_value(size);
        if (!is_count(size))
            return REFUSE(tensor->shard, "the size of '%.200s' on axis %d is no count",
                          tensor->name, tensor->rank);
        is_empty |= length == 0;
        if (length &&
            (__builtin_mul_overflow(elements, length, &elements) || elements > MAX_ELEMENTS))
            return REFUSE(tensor->shard, "the shape of '%.200s' passes the limit of 2^56 elements",
                          tensor->name);
        if (tensor->rank < OPTRACE_MAX_RANK)
            tensor->shape[tensor->rank] = length;
    }
    int64_t bytes = is_empty ? 0 : elements * dtype_bytes(tensor->dtype);
    return tensor->foreign_dtype || bytes == tensor->bytes ||
           REFUSE(tensor->shard,
                  "the dtype and shape of '%.200s' need %" PRId64
                  " bytes, but its data_offsets give it %" PRId64,
                  tensor->name, bytes, tensor->bytes);
}

static bool list_tensors(struct shard *shard)
{
    const char *name;
    json_t *entry;
    json_object_foreach (shard->header, name, entry) {
        struct stored_tensor tensor = {.name = name, .shard = shard};
        if (strcmp(name, SAFETENSORS_METADATA) != 0 &&
            !(take_dtype(&tensor, entry) && take_offsets(&tensor, entry) &&
              take_shape(&tensor, entry) && ARRAY_PUSH(shard->tensors, tensor)))
            return false;
    }
    return true;
}

static int compare_places(const void *first, const void *second)
{
    const struct stored_tensor *a = first, *b = second;
    return a->start != b->start ? (a->start > b->start) - (a->start < b->start)
                                : (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

/* The format asks that each byte of the data belong to exactly one tensor. */
static bool place_tensors(struct shard *shard, int64_t data_start, int64_t data_bytes)
{
    if (shard->tensors.count)
        qsort(shard->tensors.items, shard->tensors.count, sizeof *shard->tensors.items,
              compare_places);
    int64_t end = 0;
    for (uint32_t i = 0; i < shard->tensors.count; i++) {
        struct stored_tensor *tensor = &shard->tensors.items[i];
        if (tensor->start < end)
            return REFUSE(shard, "the bytes of '%.200s' overlap those of '%.200s'", tensor->name,
                          tensor[-1].name);
        if (tensor->start > end)
            return REFUSE(shard, "the %" PRId64 " bytes before '%.200s' belong to no tensor",
                          tensor->start - end, tensor->name);
        end += tensor->bytes;
        if (end > data_bytes)
            return REFUSE(shard,
                          "the file is cut short: '%.200s' ends at byte %" PRId64
                          " of the data, which has %" PRId64,
                          tensor->name, end, data_bytes);
        tensor->start += data_start;
    }
    return end == data_bytes ||
           REFUSE(shard, "the file goes on for %" PRId64 " bytes after its last tensor",
                  data_bytes - end);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct stored_tensor *)a)->name, ((const struct stored_tensor *)b)->name);
}

void ot_sort_stored(struct stored_tensor *tensors, size_t count)
{
    if (count)
        qsort(tensors, count, sizeof *tensors, compare_names);
}

const struct stored_tensor *ot_find_stored(const struct stored_tensor *tensors, size_t count,
                                           const char *name)
{
    const struct stored_tensor wanted = {.name = name};
    return count ? bsearch(&wanted, tensors, count, sizeof *tensors, compare_names) : NULL;
}

static bool read_header(struct shard *shard, int64_t file_bytes)
{
    size_t length = read_header_length(shard, file_bytes);
    int64_t data_start = SAFETENSORS_LENGTH_BYTES + (int64_t)length;
    if (!length || !parse_header(shard, length) || !list_tensors(shard) ||
        !place_tensors(shard, data_start, file_bytes - data_start))
        return false;
    ot_sort_stored(shard->tensors.items, shard->tensors.count);
    return true;
}

struct shard *ot_shard_open(const char *path)
{
    struct shard *shard = ot_alloc_zeroed(1, sizeof *shard);
    if (!shard)
        return NULL;
    int64_t file_bytes = 0;
    shard->file = ot_open_regular_file(path, &file_bytes);
    shard->path = shard->file < 0 ? NULL : ot_duplicate_string(path);
    if (shard->path && read_header(shard, file_bytes))
        return shard;
    ot_shard_close(shard);
    return NULL;
}

void ot_shard_close(struct shard *shard)
{
    if (!shard)
        return;
    if (shard->file >= 0)
        close(shard->file);
    ARRAY_RELEASE(shard->tensors);
    json_decref(shard->header);
    ot_free(shard->path);
    ot_free(shard);
}
