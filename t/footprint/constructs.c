/* The parts of OpenCL C that plain C lacks, and whole kernels at sizes that cannot be enumerated.
 */
#include "bytes.h"
#include "order/region.h"
#include "support/tap.h"

#include <stdio.h>

enum { BYTES = 256 };

/* The bytes of `a` that four work-items read and write, when n is 3. "?" marks possible bytes. */
static const struct construct {
    const char *name, *before, *body, *reads, *writes;
} constructs[] = {
    {"a macro's operators", "#define AT(i, j) ((i) * WIDTH + (j))\n#define SET(x) x = 1\n",
     "SET(a[AT(i, 1)]);", "", "4-7 44-47 84-87 124-127"},
    {"a header", "#include \"twice.h\"\n", "a[twice(i)]++;", "0-3 8-11 16-19 24-27",
     "0-3 8-11 16-19 24-27"},
    {"a test of the device's extensions", "",
     "\n#ifdef cl_khr_fp16\na[0] = 0;\n#elif defined cl_khr_fp64\na[1] = 0;\n#endif\n", "", "4-7"},
    {"a lane of a vector", "", "((global int4 *)a)[i].y = 0;", "", "4-7 20-23 36-39 52-55"},
    {"a swizzle", "", "global int4 *v = (global int4 *)a; v->wx = v[1].hi.yx;", "24-31",
     "0-3 12-15"},
    {"the halves of long vectors", "",
     "global char16 *v = (global char16 *)a; v[0].odd.lo = v[1].sAb01;", "16-17 26-27",
     "1-1 3-3 5-5 7-7"},
    {"vector indices", "", "int2 c = (int2)(i, n) * 2 + (int2)(n - 2); a[c.x + c.s1] = 0;", "",
     "32-35 40-43 48-51 56-59"},
    {"a splat of a sum", "", "int2 c = 2 * (int2)(i + n); a[c.y] = 0;", "",
     "24-27 32-35 40-43 48-51"},
    {"all", "", "int2 c = (int2)(i, 1); if (all(c < (int2)(n, 2))) a[i] = 0;", "", "0-11"},
    {"vload and vstore", "", "vstore3(vload4(1, a + i).xyz, i, a + 16);", "16-43", "64-111"},
    {"halves", "",
     "vstorea_half3((float3)vload_half(i, (global half *)a), i, (global half *)a + 8);", "0-7",
     "16-21 24-29 32-37 40-45"},
    {"members", "typedef struct { char c; union { short s; int u; }; int w[2]; } T;",
     "global T *t = (global T *)a; t[i].s = t->w[1];", "12-15", "4-5 20-21 36-37 52-53"},
    {"a packed struct", "struct __attribute__((packed)) P { char c; int u; };",
     "((global struct P *)a)[i].u = 0;", "", "1-4 6-9 11-14 16-19"},
    {"a whole struct", "typedef struct { int x, y; } T; T same(T t) { return t; }",
     "global T *t = (global T *)a; T u = {n, i}; t[same(u).y] = t[8];", "64-71", "0-31"},
    {"a table of constants", "constant int steps[] = {0, 8, 20}; enum { LAST = 2 };",
     "for (int k = 0; k <= LAST; k++) a[i + steps[k]] = 0;", "", "0-15 32-47 80-95"},
    {"an array parameter", "void set(global int p[], int i) { p[i] = 0; }", "set(a + n, i);", "",
     "12-27"},
    {"a call in its own argument", "int add(int x, int y) { return x + y; }",
     "a[add(i, add(n, 1))] = 0;", "", "16-31"},
    {"a walking pointer", "", "for (global int *p = a + i; p < a + 10; p += 4) *p = 0;", "",
     "0-39"},
    {"the difference of pointers", "", "global int *p = a + n; a[p - a] = 0;", "", "12-15"},
    {"a null pointer", "", "if (none) a[0] = 0; else if (a != 0) a[1] = 0;", "", "4-7"},
    {"a real argument", "", "if (x == 0) a[0] = 0; if (x > 0.25f) a[1] = 0;", "", "4-7"},
    {"a struct argument", "", "a[s.first + s.pair.y] = 0;", "", "48-51"},
    {"atomics", "", "atomic_inc(&a[i / 2]);", "0-7", "0-7"},
    {"a result through a pointer", "", "sincos(x, (global float *)a + i);", "", "0-15"},
    {"a copy by the group", "",
     "local int t[4]; event_t e = async_work_group_strided_copy(t, a, n, 2, 0);"
     "wait_group_events(1, &e);",
     "0-3 8-11 16-19", ""},
    {"what is not evaluated", "", "prefetch(a, 4); a[sizeof a[i]] = 0;", "", "16-19"},
    {"a generic pointer", "void set(generic int *p, int v) { *p = v; }",
     "int k; set(&k, n); set(a + k, 0);", "", "12-15"},
    {"a linear id", "", "a[get_global_linear_id() + 1] = 0;", "", "4-19"},
    {"a builtin of the compiler", "", "__builtin_assume(n > 0); a[i] = 0;", "", "0-15"},
    {"an unrolled loop", "", "\n#pragma unroll\nfor (int k = 0; k < n; k++) a[k] = 0;", "", "0-11"},
    {"a gather", "", "a[i] = a[8 + (data[i] & 3)];", "?32-47", "0-15"},
    {"a branch on data", "", "if (data[i]) a[i] = 0;", "", "?0-15"},
    {"the same store in both branches", "", "if (data[i]) a[i] = 0; else a[i] = a[9];", "?36-39",
     "0-15"},
    {"the same bytes from other work-items", "", "if (data[i]) a[i] = 0; else a[3 - i] = 0;", "",
     "?0-15"},
    {"a return on data", "", "a[0] = 0; if (data[i]) return; a[1] = 0;", "", "0-3 ?4-7"},
    {"a loop on data that decides nothing", "", "int k = 0; while (data[k]) k++; a[i] = k;", "",
     "0-15"},
    {"an index from local memory", "", "local int t[4]; t[i] = i; a[t[0]] = 0;", "", "?0-255"},
    {"a function that is only declared", "void other(global int *p);", "other(a);", "?0-255",
     "?0-255"},
    {"goto", "", "if (i) goto end; a[0] = 0; end:;", "?0-255", "?0-255"},
};

static struct kernel_model *model_of(const char *text, const char *options)
{
    static const struct source_header header = {"twice.h", "int twice(int i) { return 2 * i; }"};
    struct source_build build = {.text = text,
                                 .options = options,
                                 .extensions = "cl_khr_fp64",
                                 .headers = &header,
                                 .header_count = 1};
    struct text why_not = {0};
    struct kernel_source *source = ot_kernel_source_parse(&build, &why_not);
    struct kernel_model *model = source ? ot_kernel_model_new(source, "k", &why_not) : NULL;
    if (!model)
        tap_note("%s", ot_text_string(&why_not));
    ot_kernel_source_free(source);
    ot_text_release(&why_not);
    return model;
}

static bool has_bytes(struct launch_footprint *footprint, bool writes, const char *wanted)
{
    uint8_t marks[BYTES];
    struct text got = {0};
    mark_touches(footprint, 0, writes, 0, BYTES, marks);
    for (int first = 0, last = 0; first < BYTES; first = ++last) {
        while (last + 1 < BYTES && !marks[last + 1] == !marks[first] &&
               (marks[last + 1] & IS_CERTAIN) == (marks[first] & IS_CERTAIN))
            last++;
        if (marks[first])
            ot_text_printf(&got, "%s%s%d-%d", got.bytes.count ? " " : "",
                           marks[first] & IS_CERTAIN ? "" : "?", first, last);
    }
    bool is_same = strcmp(ot_text_string(&got), wanted) == 0;
    if (!is_same)
        tap_note("it %s '%s'", writes ? "writes" : "reads", ot_text_string(&got));
    ot_text_release(&got);
    return is_same;
}

static void check_bytes(const char *name, const char *text, const char *options,
                        const struct launch_shape *shape, const struct launch_argument *arguments,
                        const char *reads, const char *writes)
{
    struct kernel_model *model = model_of(text, options);
    struct launch_footprint footprint = {0};
    tap_ok(model && ot_launch_footprint(model, shape, arguments, FOOTPRINT_STEPS, &footprint) &&
               has_bytes(&footprint, false, reads) && has_bytes(&footprint, true, writes),
           "%s", name);
    ARRAY_RELEASE(footprint.touches);
    ot_kernel_model_free(model);
}

static void check_construct(const struct construct *construct)
{
    static const int n = 3, s[4] = {5, 0, 6, 7};
    static const float x = 0.5F;
    static const struct launch_argument arguments[6] = {
        [2] = {.is_null = true},
        [3] = {.value = &n, .value_bytes = sizeof n},
        [4] = {.value = &x, .value_bytes = sizeof x},
        [5] = {.value = s, .value_bytes = sizeof s}};
    char text[1024];
    snprintf(
        text, sizeof text,
        "%s\ntypedef struct { int first; int2 pair; } S;\n"
        "__kernel void k(global int *a, global int *data, global int *none, int n, float x, S s)\n"
        "{ int i = get_global_id(0); %s }",
        construct->before, construct->body);
    check_bytes(construct->name, text, "-cl-mad-enable -D WIDTH=\"(4 + 6)\"",
                &(struct launch_shape){.rank = 1, .sizes = {4}}, arguments, construct->reads,
                construct->writes);
}

static void check_images(void)
{
    static const struct launch_argument image = {.pixel_bytes = 4, .extent = {4, 3, 1}};
    static const struct launch_shape shape = {.rank = 2, .offsets = {1, 1}, .sizes = {3, 2}};
    check_bytes(
        "a write to an image",
        "kernel void k(__write_only image2d_t a) { int2 c = {get_global_id(0), get_global_id(1)};"
        "if (c.x < get_image_width(a) - 1) write_imagef(a, c, 0); }",
        NULL, &shape, &image, "", "20-27 36-43");
    check_bytes("reads past an image's edge",
                "constant sampler_t s = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;"
                "kernel void k(read_only image2d_t a) { for (int d = 0; d < 3; d++)"
                "read_imagef(a, s, (int2)(get_global_id(0) + d, get_global_id(1))); }",
                NULL, &shape, &image, "20-31 36-47", "");
}

/* Each writes the whole of an n by n matrix, and nothing else. */
static const char *const whole_matrices[][2] = {
    {"rows and columns from one id",
     "if (get_global_id(1) >= n) return; int x = get_global_id(0), i = get_global_id(1) * n + x;"
     "if (x < n) a[i % n * n + i / n] = 0;"},
    {"a grid with guards", "int x = get_global_id(0), y = get_global_id(1);"
                           "if (x >= n || y >= n) return; a[y * n + x] = 0;"},
    {"a loop that strides over the grid",
     "if (get_global_id(1) == 0) for (int i = get_global_id(0); i < n * n; i += "
     "get_global_size(0)) a[i] = 0;"},
    {"tiles",
     "for (int t = 0; t < (n + 15) / 16; t++) { int x = t * 16 + get_local_id(0);"
     "int y = get_group_id(1) * 16 + get_local_id(1); if (x < n && y < n) a[y * n + x] = 0; }"},
    {"one work-item's nested loops",
     "if (get_global_id(0) + get_global_id(1)) return;"
     "for (int y = n; y--;) for (int x = 0; x < n; x++) a[y * n + x] = 0;"},
};

static void check_whole_matrix(const char *name, const char *body)
{
    static const int n = 5003;
    const struct launch_argument arguments[2] = {[1] = {.value = &n, .value_bytes = sizeof n}};
    char text[512];
    snprintf(text, sizeof text, "kernel void k(global int *a, int n) { %s }", body);
    struct kernel_model *model = model_of(text, NULL);
    struct launch_shape shape = {.rank = 2, .sizes = {5008, 5008}, .group = {16, 16}};
    struct launch_footprint footprint = {0};
    bool is_made =
        model && ot_launch_footprint(model, &shape, arguments, FOOTPRINT_STEPS, &footprint);
    const struct touch *touch = footprint.touches.items;
    if (!tap_ok(is_made && footprint.touches.count == 1 && touch->is_certain &&
                    !touch->region.offset && !touch->region.rank &&
                    touch->region.run == (int64_t)sizeof(int) * n * n,
                "%s, as one range", name))
        tap_note("%u touches", footprint.touches.count);
    ARRAY_RELEASE(footprint.touches);
    ot_kernel_model_free(model);
}

int main(void)
{
    for (size_t i = 0; i < COUNT_OF(constructs); i++)
        check_construct(&constructs[i]);
    check_images();
    for (size_t i = 0; i < COUNT_OF(whole_matrices); i++)
        check_whole_matrix(whole_matrices[i][0], whole_matrices[i][1]);
    tap_ok(!model_of("kernel void k(global int *a) { a[0] = ; }", NULL),
           "a bad source has no model");
    tap_ok(!model_of("int f(int i) { return f(i); } kernel void k(global int *a) { a[f(0)] = 0; }",
                     NULL),
           "nor has recursion");
    tap_ok(!model_of("#pragma pack(1)\nstruct P { char c; int u; };"
                     "kernel void k(global struct P *a) { a[1].u = 0; }",
                     NULL),
           "nor a source that clang prints with another meaning");
    return tap_done();
}
