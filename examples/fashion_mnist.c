#include "fashion_mnist.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

/* An IDX file holds a magic number and its sizes, each in four big-endian bytes, then its data.
 * The magic number is the element type, then the number of sizes. */
enum { IDX_UNSIGNED_BYTES = 0x0800 };

struct content {
    const char *name;
    int rank;
    size_t item_bytes;
};

static const struct content image_content = {"images", 3, PIXELS};
static const struct content label_content = {"labels", 1, 1};

struct idx_file {
    const struct content *content;
    char path[4096];
    gzFile stream; /* zlib passes a file that is not gzipped through unchanged */
    uint32_t count;
};

__attribute__((format(printf, 2, 3))) static void complain(const char *path, const char *format,
                                                           ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: error: ", path);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

static bool open_file(struct idx_file *file, const char *folder, const char *part)
{
    /* Some archivers name the unpacked file with a dot, or put it in a folder of its own name. */
    static const struct {
        char separator;
        const char *suffix;
    } spellings[] = {{'-', ""}, {'-', ".gz"}, {'.', ""}, {'.', ".gz"}};
    const struct content *content = file->content;

    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        snprintf(file->path, sizeof file->path, "%s/%s-%s%cidx%d-ubyte%s", folder, part,
                 content->name, spellings[i].separator, content->rank, spellings[i].suffix);
        struct stat status;
        if (stat(file->path, &status) == 0 && S_ISDIR(status.st_mode))
            continue;
        file->stream = gzopen(file->path, "rb");
        if (file->stream)
            return true;
        if (errno != ENOENT && errno != ENOTDIR) {
            complain(file->path, "%s", strerror(errno));
            return false;
        }
    }
    complain(folder,
             "found no file %s-%s-idx%d-ubyte there, with or without .gz\n"
             "Install Debian's dataset-fashion-mnist, or name a folder that holds the four files.",
             part, content->name, content->rank);
    return false;
}

static bool stream_is_sound(const struct idx_file *file)
{
    int status;
    gzerror(file->stream, &status);
    if (status == Z_BUF_ERROR)
        complain(file->path, "the file is cut short: its gzip data ends early");
    else if (status == Z_DATA_ERROR)
        complain(file->path, "its gzip data is damaged");
    else if (status != Z_OK)
        complain(file->path, "%s", status == Z_ERRNO ? strerror(errno) : zError(status));
    return status == Z_OK;
}

static bool read_number(const struct idx_file *file, uint32_t *number)
{
    uint8_t bytes[4];
    if (gzfread(bytes, sizeof bytes, 1, file->stream) != 1) {
        if (stream_is_sound(file))
            complain(file->path, "the file is cut short: it ends inside its header");
        return false;
    }
    *number = 0;
    for (size_t i = 0; i < sizeof bytes; i++)
        *number = *number << 8 | bytes[i];
    return true;
}

static bool read_header(struct idx_file *file)
{
    const struct content *content = file->content;
    uint32_t magic, wanted = IDX_UNSIGNED_BYTES | (uint32_t)content->rank;
    if (!read_number(file, &magic))
        return false;
    if (magic != wanted) {
        complain(file->path, "not an IDX file of %s: it starts with %08" PRIx32 ", not %08" PRIx32,
                 content->name, magic, wanted);
        return false;
    }
    if (!read_number(file, &file->count))
        return false;
    if (file->count == 0) {
        complain(file->path, "it holds no %s", content->name);
        return false;
    }
    for (int axis = 1; axis < content->rank; axis++) {
        uint32_t side;
        if (!read_number(file, &side))
            return false;
        if (side != IMAGE_SIDE) {
            complain(file->path, "its images have a side of %" PRIu32 " pixels, not %d", side,
                     IMAGE_SIDE);
            return false;
        }
    }
    return true;
}

static bool read_items(const struct idx_file *file, uint8_t **items)
{
    const struct content *content = file->content;
    *items = calloc(file->count, content->item_bytes);
    if (!*items) {
        complain(file->path, "the %" PRIu32 " %s that its header promises do not fit in memory",
                 file->count, content->name);
        return false;
    }
    size_t found = gzfread(*items, content->item_bytes, file->count, file->stream);
    /* Reading on to the end also makes zlib compare the checksum. */
    bool has_more = gzgetc(file->stream) != -1;
    if (!stream_is_sound(file))
        return false;
    if (found < file->count)
        complain(file->path, "the file is cut short: it holds %zu of its %" PRIu32 " %s", found,
                 file->count, content->name);
    else if (has_more)
        complain(file->path, "it goes on after the %" PRIu32 " %s that its header promises",
                 file->count, content->name);
    return found == file->count && !has_more;
}

static bool read_file(struct idx_file *file, const char *folder, const char *part, uint8_t **items)
{
    if (!open_file(file, folder, part))
        return false;
    bool done = read_header(file) && read_items(file, items);
    gzclose(file->stream);
    return done;
}

static bool read_part(const char *folder, const char *part, struct images *images)
{
    struct idx_file pixels = {.content = &image_content}, labels = {.content = &label_content};
    if (!read_file(&pixels, folder, part, &images->pixels) ||
        !read_file(&labels, folder, part, &images->labels))
        return false;
    if (labels.count != pixels.count) {
        complain(labels.path, "it holds %" PRIu32 " labels, but %s holds %" PRIu32 " images",
                 labels.count, pixels.path, pixels.count);
        return false;
    }
    images->count = pixels.count;
    for (int64_t i = 0; i < images->count; i++) {
        if (images->labels[i] >= CLASSES) {
            complain(labels.path, "label %" PRId64 " is %d, but the classes are 0 to %d", i,
                     images->labels[i], CLASSES - 1);
            return false;
        }
    }
    return true;
}

bool fashion_mnist_read(const char *folder, struct fashion_mnist *data)
{
    *data = (struct fashion_mnist){0};
    if (read_part(folder, "train", &data->train) && read_part(folder, "t10k", &data->test))
        return true;
    fashion_mnist_free(data);
    return false;
}

void fashion_mnist_free(struct fashion_mnist *data)
{
    free(data->train.pixels);
    free(data->train.labels);
    free(data->test.pixels);
    free(data->test.labels);
    *data = (struct fashion_mnist){0};
}
