#include "format/npy.h"

#include "core/diagnostic.h"
#include "core/dtype.h"
#include "core/geometry.h"
#include "core/output_file.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define MAGIC "\x93NUMPY"
#define HOST_ORDER (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<')
#define SAVE_HINT "write the array again with numpy.save"
#define CONVERT_HINT "convert it with a.astype(T), where T is " DTYPE_NPY_IN_WORDS

enum {
    MAGIC_BYTES = sizeof MAGIC - 1,
    DATA_ALIGNMENT = 64,
    MAX_HEADER_BYTES = 1 << 20,
    FIRST_READ_BYTES = 1 << 16,
    WORD_BYTES = 32
};

/* The ways in which NumPy spells each dtype that it has; it writes the first. */
static const char *const spellings[DTYPE_COUNT][3] = DTYPE_NPY_NAMES;

struct reader {
    const char *path;
    FILE *file;
    const char *header, *at; /* the header's text, and the next character in it */
    struct npy_array *array;
    bool swapped, fortran_order;
};

#define REFUSE(reader, hint, format, ...) \
    ot_fail_with_hint(FAIL_ARGUMENT, hint, "%s: " format, (reader)->path, __VA_ARGS__)

static bool system_failure(const char *path, const char *verb)
{
    return ot_fail_with_hint(FAIL_ARGUMENT, "check the path and its permissions",
                             "%s: cannot %s it: %s", path, verb, strerror(errno));
}

static bool expected(const struct reader *reader, const char *what)
{
    return REFUSE(reader, SAVE_HINT, "the header is damaged: expected %s at its byte %td", what,
                  reader->at - reader->header);
}

static bool take(struct reader *reader, const char *token)
{
    reader->at += strspn(reader->at, " \t\r\n");
    size_t length = strlen(token);
    if (strncmp(reader->at, token, length) != 0)
        return false;
    reader->at += length;
    return true;
}

/* The word is cut short and made printable, since it may go into a message. */
static bool parse_string(struct reader *reader, char word[WORD_BYTES])
{
    take(reader, "");
    char quote = *reader->at;
    const char *end = quote == '\'' || quote == '"' ? strchr(reader->at + 1, quote) : NULL;
    if (!end)
        return expected(reader, "a quoted string");
    size_t length = 0;
    for (const char *at = reader->at + 1; at < end && length < WORD_BYTES - 1; at++)
        word[length++] = (char)(*at >= ' ' && *at <= '~' ? *at : '.');
    word[length] = '\0';
    reader->at = end + 1;
    return true;
}

static bool parse_dtype(struct reader *reader)
{
    if (take(reader, "[") || take(reader, "("))
        return REFUSE(reader, "save one field at a time, as in numpy.save(path, a['name'])", "%s",
                      "structured dtypes are not supported");
    char word[WORD_BYTES] = "";
    if (!parse_string(reader, word))
        return false;
    bool has_order = *word && strchr("<>=|", *word);
    reader->swapped = (*word == '<' || *word == '>') && *word != HOST_ORDER;
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        for (size_t i = 0; i < COUNT_OF(*spellings) && spellings[dtype][i]; i++) {
            if (strcmp(word + has_order, spellings[dtype][i]) == 0) {
                reader->array->dtype = (optrace_dtype)dtype;
                return true;
            }
        }
    }
    return REFUSE(reader, CONVERT_HINT, "the dtype '%s' is not supported", word);
}

static bool parse_order(struct reader *reader)
{
    reader->fortran_order = take(reader, "True");
    return reader->fortran_order || take(reader, "False") || expected(reader, "True or False");
}

/* A size past the limit is kept just past it, for count_bytes to refuse. */
static bool parse_size(struct reader *reader, int64_t *size)
{
    take(reader, "+");
    if (!isdigit((unsigned char)*reader->at))
        return expected(reader, "a size of 0 or more");
    for (*size = 0; isdigit((unsigned char)*reader->at); reader->at++)
        *size = *size > MAX_ELEMENTS ? *size : *size * 10 + (*reader->at - '0');
    return true;
}

static bool parse_shape(struct reader *reader)
{
    bool is_list = take(reader, "[");
    if (!is_list && !take(reader, "("))
        return expected(reader, "a shape in parentheses");
    const char *closer = is_list ? "]" : ")";
    struct npy_array *array = reader->array;
    for (array->rank = 0; !take(reader, closer);) {
        if (array->rank == OPTRACE_MAX_RANK)
            return REFUSE(reader, "merge or drop axes with a.reshape or a.squeeze",
                          "the array has more than %d axes", OPTRACE_MAX_RANK);
        if (!parse_size(reader, &array->shape[array->rank++]))
            return false;
        if (!take(reader, ","))
            return take(reader, closer) || expected(reader, "a comma or the shape's end");
    }
    return true;
}

static bool parse_header(struct reader *reader)
{
    static const struct {
        const char *name;
        bool (*parse)(struct reader *reader);
    } keys[] = {{"descr", parse_dtype}, {"fortran_order", parse_order}, {"shape", parse_shape}};
    bool seen[COUNT_OF(keys)] = {false};
    if (!take(reader, "{"))
        return expected(reader, "'{'");
    for (bool more = true; !take(reader, "}"); more = take(reader, ",")) {
        char name[WORD_BYTES] = "";
        if (!more)
            return expected(reader, "',' or '}'");
        if (!parse_string(reader, name))
            return false;
        size_t key = 0;
        while (key < COUNT_OF(keys) && strcmp(name, keys[key].name) != 0)
            key++;
        if (key == COUNT_OF(keys))
            return REFUSE(reader, SAVE_HINT, "the header has an unknown key, '%s'", name);
        if (!(take(reader, ":") || expected(reader, "':'")) || !keys[key].parse(reader))
            return false;
        seen[key] = true;
    }
    for (size_t key = 0; key < COUNT_OF(keys); key++)
        if (!seen[key])
            return REFUSE(reader, SAVE_HINT, "the header lacks the key '%s'", keys[key].name);
    take(reader, "");
    return !*reader->at || expected(reader, "only spaces");
}

static bool cut_short(const struct reader *reader, const char *part, size_t got, size_t wanted)
{
    if (ferror(reader->file))
        return system_failure(reader->path, "read");
    return REFUSE(reader, "copy or save the file again",
                  "the file is cut short: its %s should have %zu bytes, but has %zu", part, wanted,
                  got);
}

static size_t size_on_disk(FILE *file)
{
    struct stat status;
    return fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode) ? (size_t)status.st_size
                                                                        : 0;
}

/* The buffer grows with what has arrived, because a header may lie. A NUL follows the bytes. */
static char *read_part(const struct reader *reader, const char *part, size_t wanted)
{
    char *bytes = NULL;
    size_t got = 0, room = size_on_disk(reader->file) + FIRST_READ_BYTES;
    for (;; room *= 2) {
        room = room < wanted ? room : wanted;
        char *grown = ot_alloc(room + 1);
        if (grown && got)
            memcpy(grown, bytes, got);
        ot_free(bytes);
        bytes = grown;
        if (!bytes)
            return NULL;
        got += fread(bytes + got, 1, room - got, reader->file);
        bytes[got] = '\0';
        if (got == wanted)
            return bytes;
        if (got < room) {
            cut_short(reader, part, got, wanted);
            ot_free(bytes);
            return NULL;
        }
    }
}

static bool read_preamble(const struct reader *reader, size_t *header_bytes)
{
    uint8_t start[MAGIC_BYTES + 2] = {0};
    size_t got = fread(start, 1, sizeof start, reader->file);
    if (ferror(reader->file))
        return system_failure(reader->path, "read");
    if (memcmp(start, "PK\3\4", 4) == 0 || memcmp(start, "PK\5\6", 4) == 0)
        return REFUSE(reader, "unzip it: each member is a .npy file", "%s",
                      "this is a zip archive, such as .npz, and not a .npy file");
    if (memcmp(start, "\x1f\x8b", 2) == 0)
        return REFUSE(reader, "unpack it with gunzip", "%s", "the file is gzipped");
    if (memcmp(start, MAGIC, MAGIC_BYTES) != 0)
        return REFUSE(reader, SAVE_HINT, "%s",
                      got ? "this is not a .npy file: it does not start with \\x93NUMPY"
                          : "the file is empty");
    if (got < sizeof start)
        return cut_short(reader, "start", got, sizeof start);
    int major = start[MAGIC_BYTES], minor = start[MAGIC_BYTES + 1];
    if (major < 1 || major > 3 || minor != 0)
        return REFUSE(reader, SAVE_HINT, "format version %d.%d is not one of 1.0, 2.0 and 3.0",
                      major, minor);

    uint8_t length[4] = {0};
    size_t width = major == 1 ? 2 : 4;
    got = fread(length, 1, width, reader->file);
    if (got < width)
        return cut_short(reader, "header length", got, width);
    for (*header_bytes = 0; width--;)
        *header_bytes = *header_bytes << 8 | length[width];
    return *header_bytes <= MAX_HEADER_BYTES ||
           REFUSE(reader, SAVE_HINT, "the header claims %zu bytes, and the limit is %d",
                  *header_bytes, MAX_HEADER_BYTES);
}

static bool count_bytes(const struct reader *reader)
{
    struct npy_array *array = reader->array;
    int64_t elements = 1;
    bool empty = false, fits = true;
    for (int axis = 0; fits && axis < array->rank; axis++) {
        empty |= array->shape[axis] == 0;
        if (array->shape[axis])
            fits = !__builtin_mul_overflow(elements, array->shape[axis], &elements) &&
                   elements <= MAX_ELEMENTS;
    }
    return (fits && !__builtin_mul_overflow(empty ? 0 : elements, dtype_bytes(array->dtype),
                                            &array->bytes)) ||
           REFUSE(reader, SAVE_HINT, "%s", "the shape passes the limit of 2^56 elements");
}

static bool read_header(struct reader *reader)
{
    size_t bytes = 0;
    char *header = read_preamble(reader, &bytes) ? read_part(reader, "header", bytes) : NULL;
    if (!header)
        return false;
    reader->header = reader->at = header;
    bool parsed = parse_header(reader);
    reader->header = reader->at = NULL;
    ot_free(header);
    return parsed && count_bytes(reader);
}

static void swap_bytes(const struct npy_array *array)
{
    size_t width = (size_t)dtype_bytes(array->dtype);
    uint8_t *data = array->data;
    for (size_t start = 0; start < array->bytes; start += width) {
        for (size_t low = start, high = start + width - 1; low < high; low++, high--) {
            uint8_t byte = data[low];
            data[low] = data[high];
            data[high] = byte;
        }
    }
}

/* Walks the elements as they are stored, with the first axis fastest. */
static bool make_row_major(struct npy_array *array)
{
    char *rows = ot_alloc(array->bytes);
    if (!rows)
        return false;
    struct geometry geometry;
    ot_geometry_row_major(&geometry, array->rank, array->shape);
    size_t width = (size_t)dtype_bytes(array->dtype);
    int64_t index[OPTRACE_MAX_RANK] = {0}, to = 0;
    for (size_t from = 0; from < array->bytes; from += width) {
        memcpy(rows + (size_t)to * width, (const char *)array->data + from, width);
        for (int axis = 0; axis < array->rank; axis++) {
            to += geometry.strides[axis];
            if (++index[axis] < array->shape[axis])
                break;
            to -= index[axis] * geometry.strides[axis];
            index[axis] = 0;
        }
    }
    ot_free(array->data);
    array->data = rows;
    return true;
}

static bool read_data(const struct reader *reader)
{
    struct npy_array *array = reader->array;
    array->data = read_part(reader, "data", array->bytes);
    if (!array->data)
        return false;
    if (fgetc(reader->file) != EOF)
        return REFUSE(reader, "save each array to a file of its own with numpy.save",
                      "the file goes on after the %zu bytes that %s%s needs", array->bytes,
                      ot_dtype_name(array->dtype), SHAPE_OF(*array));
    if (reader->swapped)
        swap_bytes(array);
    return !reader->fortran_order || make_row_major(array);
}

bool ot_npy_read(const char *path, struct npy_array *array)
{
    *array = (struct npy_array){0};
    struct reader reader = {.path = path, .file = fopen(path, "rbe"), .array = array};
    if (!reader.file)
        return system_failure(path, "open");
    bool complete = read_header(&reader) && read_data(&reader);
    fclose(reader.file);
    if (!complete) {
        ot_free(array->data);
        *array = (struct npy_array){0};
    }
    return complete;
}

/* Version 1.0, which every reader takes: our longest header is far below its 65,535 bytes. */
static void print_header(struct text *text, const struct npy_array *array)
{
    enum { LENGTH_AT = MAGIC_BYTES + 2, PREAMBLE_BYTES = LENGTH_AT + 2 };
    ot_text_append(text, MAGIC "\1\0\0\0", PREAMBLE_BYTES);
    ot_text_printf(text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                   dtype_bytes(array->dtype) == 1 ? '|' : HOST_ORDER, spellings[array->dtype][0]);
    for (int axis = 0; axis < array->rank; axis++)
        ot_text_printf(text, "%s%" PRId64, axis ? ", " : "", array->shape[axis]);
    ot_text_add(text, array->rank == 1 ? ",), }" : "), }");
    ot_text_printf(text, "%*s\n", (int)(DATA_ALIGNMENT - 1 - text->bytes.count % DATA_ALIGNMENT),
                   "");
    if (text->failed)
        return;
    uint32_t length = text->bytes.count - PREAMBLE_BYTES;
    memcpy(text->bytes.items + LENGTH_AT, (uint8_t[]){(uint8_t)length, (uint8_t)(length >> 8)}, 2);
}

bool ot_npy_write(const char *path, const struct npy_array *array)
{
    if (!spellings[array->dtype][0])
        return ot_fail_with_hint(FAIL_DTYPE, "cast it to f32 first", "%s: NumPy has no %s", path,
                                 ot_dtype_name(array->dtype));
    struct text header = {0};
    print_header(&header, array);
    size_t data_at = header.bytes.count;
    char *whole = header.failed ? NULL : ot_alloc(data_at + array->bytes);
    bool written = false;
    if (whole) {
        memcpy(whole, header.bytes.items, data_at);
        if (array->bytes)
            memcpy(whole + data_at, array->data, array->bytes);
        written = ot_write_file(path, whole, data_at + array->bytes, 0666) ||
                  system_failure(path, "write");
    }
    ot_free(whole);
    ot_text_release(&header);
    return written;
}
