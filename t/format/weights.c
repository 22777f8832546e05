/* The safetensors calls. Expected bytes are spelled out here, and safetensors.pl tries damaged
 * files. */
#include "conformance/process.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static const float six[] = {1, 2, 3, 4, 5, 6};

static optrace_tensor tensor_of_bytes(optrace_dtype dtype, int rank, const int64_t *shape,
                                      const void *data, size_t bytes)
{
    optrace_tensor t = optrace_empty(dtype, rank, shape);
    optrace_write(t, data, bytes);
    return t;
}

static bool has_bytes(optrace_tensor t, const void *wanted, size_t bytes)
{
    void *got = malloc(bytes + 1);
    bool same = optrace_read(t, got, bytes) == OPTRACE_OK && memcmp(got, wanted, bytes) == 0;
    free(got);
    return same;
}

static bool file_holds(const char *path, const char *name, const void *wanted, size_t bytes)
{
    optrace_safetensors file = optrace_safetensors_open(path);
    bool same = has_bytes(optrace_safetensors_load(file, name), wanted, bytes);
    optrace_free_safetensors(file);
    return same;
}

static size_t count_files(const char *pattern)
{
    glob_t found;
    size_t count = glob(pattern, GLOB_PERIOD, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

static void test_layout(void)
{
    optrace_tensor tensors[] = {tensor_of_bytes(OPTRACE_U8, SHAPE(3), "abc", 3),
                                tensor_of_bytes(OPTRACE_F32, SHAPE(2, 3), six, sizeof six),
                                optrace_scalar_int(7), optrace_empty(OPTRACE_F32, SHAPE(0, 2))};
    optrace_safetensors_save("a.safetensors", 4, tensors, (const char *[]){"\"é", "w", "n", "e"});
    char bytes[512] = "", wanted[512] = "\x38\1";
    FILE *stream = fopen("a.safetensors", "rbe");
    size_t length = stream ? fread(bytes, 1, sizeof bytes, stream) : 0;
    if (stream)
        fclose(stream);
    sprintf(wanted + 8, "%-312s\7",
            "{\"__metadata__\":{\"format\":\"pt\"},"
            "\"n\":{\"dtype\":\"I64\",\"shape\":[],\"data_offsets\":[0,8]},"
            "\"e\":{\"dtype\":\"F32\",\"shape\":[0,2],\"data_offsets\":[8,8]},"
            "\"w\":{\"dtype\":\"F32\",\"shape\":[2,3],\"data_offsets\":[8,32]},"
            "\"\\\"é\":{\"dtype\":\"U8\",\"shape\":[3],\"data_offsets\":[32,35]}}");
    memcpy(wanted + 328, six, sizeof six);
    memcpy(wanted + 352, "abc", 4);
    expect(length == 355 && memcmp(bytes, wanted, length) == 0,
           "a file has the format's bytes, with every tensor aligned");
}

static void test_reading(void)
{
    optrace_safetensors file = optrace_safetensors_open("a.safetensors");
    expect(optrace_safetensors_count(file) == 4 && optrace_safetensors_has(file, "\"é") &&
               !optrace_safetensors_has(file, "__metadata__") &&
               strcmp(optrace_safetensors_name(file, 3), "w") == 0,
           "it lists its tensors in the order of their names");
    optrace_scope scope = optrace_enter_fake();
    optrace_tensor fake = optrace_safetensors_load(file, "w");
    optrace_exit(scope);
    expect(optrace_size(fake, 1) == 3 && optrace_size(optrace_safetensors_load(file, "e"), 1) == 2,
           "a fake scope gives the shape, and so does an empty tensor");

    optrace_tensor dst = tensor_of_bytes(OPTRACE_F32, SHAPE(2, 3), six, sizeof six);
    optrace_safetensors_read(file, "w", 1, optrace_narrow(dst, 0, 0, 1));
    expect(has_bytes(dst, (float[]){4, 5, 6, 4, 5, 6}, sizeof six), "rows go into a view");
    optrace_safetensors_read(file, "w", 1, dst);
    expect_error("bad_range", "'w' has 2 rows, but dst takes 2 from row 1", "rows past the end");
    optrace_safetensors_read(file, "w", 0, optrace_empty(OPTRACE_I32, SHAPE(2, 3)));
    expect_error("bad_dtype", "'w' is f32[2, 3], but dst is i32[2, 3]", "another dtype");
    optrace_safetensors_load(file, "x");
    expect_error("bad_argument", "a.safetensors: it has no tensor 'x'", "a missing name");

    scope = optrace_enter_trace("load");
    optrace_write(dst, (float[6]){0}, sizeof six);
    optrace_tensor turned = optrace_empty(OPTRACE_F32, SHAPE(3, 2));
    optrace_safetensors_read(file, "w", 0, dst);
    optrace_safetensors_read(file, "w", 0, optrace_transpose(turned, 0, 1));
    optrace_safetensors_save("t.safetensors", 1, &turned, (const char *[]){"t"});
    optrace_exit(scope);
    expect(has_bytes(dst, six, sizeof six) &&
               file_holds("t.safetensors", "t", (float[]){1, 4, 2, 5, 3, 6}, sizeof six),
           "in a trace they keep their place, and a view may be strided");

    expect(truncate("a.safetensors", 330) == 0, "the open file is cut");
    optrace_safetensors_load(file, "w");
    expect_error("bad_argument", "cut short since it was opened", "which a load reports");
    optrace_free_safetensors(file);
}

static void test_large(void)
{
    enum { ROW = 1500000, COUNT = 3 * ROW };
    int32_t *values = malloc(COUNT * sizeof *values);
    for (int32_t i = 0; i < COUNT; i++)
        values[i] = i;
    optrace_tensor wide =
        tensor_of_bytes(OPTRACE_I32, SHAPE(3, ROW), values, COUNT * sizeof *values);
    optrace_tensor both[] = {wide, optrace_reshape(wide, SHAPE(ROW, 3))};
    optrace_safetensors_save("large.safetensors", 2, both, (const char *[]){"wide", "tall"});
    expect(file_holds("large.safetensors", "wide", values, COUNT * sizeof *values) &&
               file_holds("large.safetensors", "tall", values, COUNT * sizeof *values),
           "tensors of many pieces come back whole, whether their rows are long or short");

    optrace_safetensors file = optrace_safetensors_open("large.safetensors");
    expect(truncate("large.safetensors", COUNT * sizeof *values / 2) == 0, "the open file is cut");
    optrace_safetensors_read(file, "wide", 0, wide);
    expect(took_error("bad_argument") && has_bytes(wide, values, COUNT * sizeof *values),
           "a read that fails at once leaves the old values");
    optrace_safetensors_read(file, "tall", 0, both[1]);
    expect_error("bad_argument", "cut short since it was opened", "another fails half way");
    optrace_read(optrace_select(wide, 0, 2), values, ROW * sizeof *values);
    expect_error("bad_argument", "optrace_safetensors_read at", "and leaves its tensor invalid");
    optrace_write(wide, values, COUNT * sizeof *values);
    expect(has_bytes(wide, values, COUNT * sizeof *values), "until that is overwritten");
    optrace_free_safetensors(file);
    free(values);
}

static optrace_status save_shards(float first, int64_t last_length)
{
    optrace_tensor tensors[] = {vector(first), vector(2), vector(3),
                                optrace_empty(OPTRACE_F32, SHAPE(last_length))};
    return optrace_safetensors_save_shards("model.safetensors.index.json", 4, tensors,
                                           (const char *[]){"d", "c", "b", "a"},
                                           2 * sizeof(float[LENGTH]));
}

static bool shards_start_with(float value)
{
    optrace_safetensors file = optrace_safetensors_open(".");
    bool right = optrace_safetensors_count(file) == 4 &&
                 holds(optrace_safetensors_load(file, "d"), value) &&
                 holds(optrace_safetensors_load(file, "b"), 3);
    optrace_free_safetensors(file);
    return right;
}

static void test_shards(void)
{
    save_shards(1, 1000);
    expect(count_files("model-0000?-of-00003.safetensors") == 3 && shards_start_with(1),
           "shards keep to their size, but for one large tensor, and the folder opens them");
    save_shards(5, 1000);
    expect(count_files("model*") == 4 && shards_start_with(5), "a second save replaces them");

    size_t files = count_files("*");
    struct rlimit old;
    getrlimit(RLIMIT_FSIZE, &old);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, old.rlim_max});
    save_shards(9, 1 << 20);
    setrlimit(RLIMIT_FSIZE, &old);
    expect_error("bad_argument", "cannot write it: File too large", "the last shard fails");
    expect(count_files("*") == files && shards_start_with(5), "which leaves the old set alone");
}

static void test_failed_tensor(void)
{
    optrace_tensor index = tensor_of_bytes(OPTRACE_I64, SHAPE(1), (int64_t[]){LENGTH}, 8);
    optrace_tensor bad = optrace_gather(vector(1), 0, index);
    optrace_safetensors_save("t.safetensors", 1, &bad, (const char *[]){"t"});
    expect(took_error("index_out_of_range") &&
               file_holds("t.safetensors", "t", (float[]){1, 4, 2, 5, 3, 6}, sizeof six),
           "a tensor that depends on a bad index replaces no file");
}

int main(void)
{
    start_on_device();
    if (!tap_ok(chdir(scratch_folder()) == 0, "there is a scratch folder"))
        return tap_done();
    optrace_scope arena = optrace_enter_arena();
    test_layout();
    test_reading();
    test_large();
    test_shards();
    test_failed_tensor();
    optrace_exit(arena);
    return tap_done();
}
