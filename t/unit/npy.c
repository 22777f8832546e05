/* The .npy reader and writer, against bytes that are laid out here by the format's rules. */
#include "format/npy.h"

#include "core/diagnostic.h"
#include "core/dtype.h"
#include "support/tap.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define VECTOR_OF(descr, size) "{'descr': " descr ", 'fortran_order': False, 'shape': (" size ",)}"
#define BYTES_SHAPED(shape) "{'descr': '|u1', 'fortran_order': False, 'shape': " shape "}"

enum { MAX_BYTES = 1 << 19 };

static char path[4096];
static struct {
    uint8_t bytes[MAX_BYTES];
    size_t count;
} file;

static void add_bytes(const void *bytes, size_t count)
{
    memcpy(file.bytes + file.count, bytes, count);
    file.count += count;
}

static void add_integer(uint64_t value, int width, bool big_endian)
{
    for (int i = 0; i < width; i++)
        file.bytes[file.count++] = (uint8_t)(value >> 8 * (big_endian ? width - 1 - i : i));
}

/* Magic, version, a little-endian length, and the text, padded with spaces to end in a newline. */
static void start_file(int version, const char *header)
{
    int width = version == 1 ? 2 : 4;
    size_t before = 8 + (size_t)width, end = (before + strlen(header) + 64) / 64 * 64;
    file.count = 0;
    add_bytes("\x93NUMPY", 6);
    add_integer((uint64_t)version, 2, false);
    add_integer(end - before, width, false);
    add_bytes(header, strlen(header));
    while (file.count < end - 1)
        add_bytes(" ", 1);
    add_bytes("\n", 1);
}

static bool read_back(struct npy_array *array)
{
    *array = (struct npy_array){0};
    FILE *out = fopen(path, "wb");
    bool saved = out && fwrite(file.bytes, 1, file.count, out) == file.count;
    return out && fclose(out) == 0 && saved && ot_npy_read(path, array);
}

static void check(bool passed, const char *name)
{
    if (!tap_ok(passed, "%s", name))
        tap_note("%s", ot_error_cause());
    ot_clear_error();
}

/* No two bytes of an element are equal, so a wrong swap shows. */
static uint64_t pattern(int element, int width)
{
    return (UINT64_C(0x8877665544332211) + (uint64_t)element) & UINT64_MAX >> (64 - 8 * width);
}

static uint64_t element_of(const struct npy_array *array, int element)
{
    switch (dtype_bytes(array->dtype)) {
    case 1:
        return ((const uint8_t *)array->data)[element];
    case 2:
        return ((const uint16_t *)array->data)[element];
    case 4:
        return ((const uint32_t *)array->data)[element];
    default:
        return ((const uint64_t *)array->data)[element];
    }
}

static const char *const codes[DTYPE_COUNT] = {
    [OPTRACE_F32] = "f4", [OPTRACE_F64] = "f8", [OPTRACE_F16] = "f2",  [OPTRACE_I32] = "i4",
    [OPTRACE_I64] = "i8", [OPTRACE_U8] = "u1",  [OPTRACE_BOOL] = "b1", [OPTRACE_I8] = "i1"};

static bool reads_cube(optrace_dtype dtype, int version, bool big_endian, bool fortran)
{
    int width = codes[dtype][1] - '0';
    char header[128];
    snprintf(header, sizeof header, "{'descr': '%c%s', 'fortran_order': %s, 'shape': (2, 3, 4), }",
             big_endian ? '>' : '<', codes[dtype], fortran ? "True" : "False");
    start_file(version, header);
    for (int at = 0; at < 24; at++)
        add_integer(pattern(fortran ? at % 2 * 12 + at / 2 % 3 * 4 + at / 6 : at, width), width,
                    big_endian);
    struct npy_array array;
    bool right = read_back(&array) && array.dtype == dtype && array.rank == 3 &&
                 array.shape[0] == 2 && array.shape[1] == 3 && array.shape[2] == 4 &&
                 array.bytes == 24 * (size_t)width;
    for (int at = 0; right && at < 24; at++)
        right = element_of(&array, at) == pattern(at, width);
    ot_free(array.data);
    return right;
}

static void test_layouts(void)
{
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (!codes[dtype])
            continue;
        bool right = true;
        for (int variant = 0; right && variant < 12; variant++)
            right = reads_cube((optrace_dtype)dtype, variant / 4 + 1, variant & 1, variant & 2);
        tap_ok(right, "%s is read in each version, byte order and axis order", codes[dtype]);
        ot_clear_error();
    }
}

static void test_spellings(void)
{
    static const struct {
        const char *header;
        int rank;
        size_t bytes;
    } cases[] = {{BYTES_SHAPED("()"), 0, 1},
                 {BYTES_SHAPED("(3, 0, 1000000000000)"), 3, 0},
                 {BYTES_SHAPED("(1, 2, 1, 2, 1, 2, 1, 2,)"), 8, 16},
                 {BYTES_SHAPED("(2, 3)"), 2, 6},
                 {"{'descr': '<f4', 'fortran_order': True, 'shape': (0, 2)}", 2, 0},
                 {"{\"shape\":(5,),\"fortran_order\":False,\"descr\":\"=i4\"}", 1, 20},
                 {" { 'descr' : 'float64' ,\t'fortran_order' : True , 'shape' : ( ) , }", 0, 8},
                 {VECTOR_OF("'?'", "2"), 1, 2},
                 {VECTOR_OF("'<e'", "2"), 1, 4}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start_file(1, cases[i].header);
        file.count += cases[i].bytes;
        struct npy_array array;
        check(read_back(&array) && array.rank == cases[i].rank && array.bytes == cases[i].bytes,
              cases[i].header);
        ot_free(array.data);
    }
}

static bool has_refused(bool succeeded, const char *name, const char *text)
{
    const optrace_diagnostic *error = ot_error();
    return !succeeded && error && error->status == OPTRACE_ERROR_ARGUMENT &&
           strstr(error->message, name) &&
           (strstr(error->message, text) || strstr(error->hint, text));
}

static bool is_refused(const char *text)
{
    struct npy_array array;
    return has_refused(read_back(&array), path, text) && !array.data;
}

static void test_bad_headers(void)
{
    static const struct {
        const char *header, *text;
    } cases[] = {{VECTOR_OF("'<i2'", "1"), "astype"},
                 {VECTOR_OF("'<c8'", "1"), "'<c8'"},
                 {VECTOR_OF("'|O'", "1"), "'|O'"},
                 {VECTOR_OF("''", "1"), "not supported"},
                 {VECTOR_OF("[('a', '<f4')]", "1"), "one field"},
                 {BYTES_SHAPED("(1, 1, 1, 1, 1, 1, 1, 1, 1)"), "more than 8 axes"},
                 {BYTES_SHAPED("(-1,)"), "size of 0 or more"},
                 {BYTES_SHAPED("(1.5,)"), "comma"},
                 {BYTES_SHAPED("(99999999999999999999999999,)"), "2^56"},
                 {BYTES_SHAPED("(4294967296, 4294967296)"), "2^56"},
                 {BYTES_SHAPED("(1000000000000000,)"), "1000000000000000 bytes, but has 1"},
                 {BYTES_SHAPED("(0,)"), "goes on after the 0 bytes that u8[0] needs"},
                 {BYTES_SHAPED("(1,), 'extra': 1"), "'extra'"},
                 {BYTES_SHAPED("(1,)") " x", "only spaces"},
                 {"{'descr': '|u1', 'shape': (1,)}", "'fortran_order'"},
                 {"{'descr': '|u1' 'shape': (1,)}", "','"},
                 {"{'fortran_order': 0}", "True or False"},
                 {"{'descr", "quoted string"},
                 {"", "'{'"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start_file(1, cases[i].header);
        add_bytes("", 1);
        char name[160];
        snprintf(name, sizeof name, "refused: %s", cases[i].header);
        check(is_refused(cases[i].text), name);
    }
}

static void test_bad_files(void)
{
    start_file(2, VECTOR_OF("'<f8'", "2"));
    bool refused = true;
    for (size_t whole = file.count + 16, count = 6; refused && count < whole; count++) {
        file.count = count;
        refused = is_refused("cut short");
        ot_clear_error();
    }
    check(refused, "a file that is cut at any byte is refused");
    memset(file.bytes + 8, 0xff, 4);
    check(is_refused("4294967295 bytes"), "so is a header that claims 4 GiB");
    start_file(4, BYTES_SHAPED("(0,)"));
    check(is_refused("version 4.0"), "and an unknown version");
    memcpy(file.bytes, (uint8_t[]){'P', 'K', 3, 4}, 4);
    check(is_refused("unzip"), "an .npz file is told apart");
    file.bytes[1] = '1';
    check(is_refused("not a .npy file"), "so is another kind of file");
    file.count = 0;
    check(is_refused("empty"), "and an empty one");
    struct npy_array array = {.dtype = OPTRACE_U8, .rank = 1};
    check(has_refused(ot_npy_write("/dev/null/a.npy", &array), "/dev/null/a.npy", "cannot write"),
          "a path that cannot be written is named");
    check(has_refused(ot_npy_read("/dev/null/a.npy", &array), "/dev/null/a.npy", "cannot open"),
          "so is one that cannot be opened");
}

static bool read_from_a_pipe(struct npy_array *array)
{
    *array = (struct npy_array){0};
    int ends[2];
    pid_t writer = pipe(ends) == 0 ? fork() : -1;
    if (writer < 0)
        return false;
    if (writer == 0) {
        close(ends[0]);
        _exit(write(ends[1], file.bytes, file.count) < 0);
    }
    close(ends[1]);
    char name[32];
    snprintf(name, sizeof name, "/dev/fd/%d", ends[0]);
    bool succeeded = ot_npy_read(name, array);
    close(ends[0]);
    waitpid(writer, NULL, 0);
    return succeeded;
}

static void test_pipes(void)
{
    enum { ELEMENTS = 100000 };
    start_file(1, VECTOR_OF("'>i4'", "100000"));
    for (int i = 0; i < ELEMENTS; i++)
        add_integer(pattern(i, 4), 4, true);
    struct npy_array array;
    bool right = read_from_a_pipe(&array) && array.shape[0] == ELEMENTS;
    for (int i = 0; right && i < ELEMENTS; i++)
        right = element_of(&array, i) == pattern(i, 4);
    ot_free(array.data);
    check(right, "a large array is read from a pipe");
    start_file(1, BYTES_SHAPED("(1000000000000000,)"));
    file.count += ELEMENTS;
    check(has_refused(read_from_a_pipe(&array), "/dev/fd/", "but has 100000"),
          "a header that lies gets no memory from a pipe either");
}

static bool writes(struct npy_array array, const char *shape)
{
    static uint8_t data[48] = {1, 2, 3}, written[512];
    const char *host_order = *(uint8_t *)&(uint16_t){1} ? "<" : ">";
    char header[128];
    snprintf(header, sizeof header, "{'descr': '%s%s', 'fortran_order': False, 'shape': %s, }",
             codes[array.dtype][1] == '1' ? "|" : host_order, codes[array.dtype], shape);
    start_file(1, header);
    add_bytes(data, array.bytes);
    array.data = array.bytes ? data : NULL;
    FILE *in = ot_npy_write(path, &array) ? fopen(path, "rb") : NULL;
    size_t count = in ? fread(written, 1, sizeof written, in) : 0;
    return in && fclose(in) == 0 && count == file.count && memcmp(written, file.bytes, count) == 0;
}

static void test_writing(void)
{
    bool right = true;
    for (int i = 0; i < DTYPE_COUNT; i++) {
        optrace_dtype dtype = (optrace_dtype)i;
        if (!codes[dtype])
            continue;
        size_t width = (size_t)codes[dtype][1] - '0';
        right &= writes((struct npy_array){dtype, 0, .bytes = width}, "()") &&
                 writes((struct npy_array){dtype, 1, {5}, .bytes = 5 * width}, "(5,)") &&
                 writes((struct npy_array){dtype, 2, {2, 3}, .bytes = 6 * width}, "(2, 3)") &&
                 writes((struct npy_array){dtype, 2, {0, 12345}, .bytes = 0}, "(0, 12345)");
    }
    check(right, "every dtype is written as version 1.0, with its data on a 64-byte boundary");
    struct npy_array bfloat = {OPTRACE_BF16, .data = &(uint16_t){0}, .bytes = 2};
    tap_ok(!ot_npy_write(path, &bfloat), "but bf16, which NumPy lacks, is refused");
    ot_clear_error();
}

int main(void)
{
    const char *folder = getenv("TMPDIR");
    snprintf(path, sizeof path, "%s/optrace-npy-XXXXXX", folder && *folder ? folder : "/tmp");
    if (close(mkstemp(path)) != 0) {
        printf("Bail out! cannot make %s\n", path);
        return 1;
    }
    test_layouts();
    test_spellings();
    test_bad_headers();
    test_bad_files();
    test_pipes();
    test_writing();
    remove(path);
    return tap_done();
}
