/* Seeded random kernels. The C compiler builds each too, and every work-item is run, to find the
 * bytes that are really touched. Arguments: a first seed and a number of seeds. */
#include "support/random.h"
#include "bytes.h"
#include "generate.h"
#include "support/tap.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { KERNELS = 150, LAUNCHES = 2, REACH = 1024, BYTES = sizeof(int) * 2 * REACH };

static const char as_opencl[] = "#define READ(p, i) (void)+(p)[i]\n"
                                "#define WRITE(p, i) (p)[i] = 1\n";
static const char as_c[] =
    "typedef unsigned char uchar; typedef unsigned uint; typedef unsigned long ulong;\n"
    "#define kernel\n#define global\n"
    "void (*note)(int *address, int writes);\n"
    "long *shape; ulong id[3];\n"
    "#define READ(p, i) note(&(p)[i], 0)\n"
    "#define WRITE(p, i) note(&(p)[i], 1)\n"
    "#define get_global_offset(d) (ulong)shape[1 + d]\n"
    "#define get_global_size(d) (ulong)shape[4 + d]\n"
    "#define get_local_size(d) (ulong)shape[7 + d]\n"
    "#define get_global_id(d) (id[d] + get_global_offset(d))\n"
    "#define get_local_id(d) (id[d] % get_local_size(d))\n"
    "#define get_group_id(d) (id[d] / get_local_size(d))\n"
    "#define get_num_groups(d) (get_global_size(d) / get_local_size(d))\n"
    "static int min(int a, int b) { return a < b ? a : b; }\n"
    "static int max(int a, int b) { return a > b ? a : b; }\n"
    "#define clamp(x, a, b) min(max(x, a), b)\n"
    "#define mad24(a, b, c) ((a) * (b) + (c))\n"
    "#define abs __builtin_abs\n";

/* The kernels never follow these pointers. */
#define BASE(argument) ((uintptr_t)((argument) + 1) << 40)

typedef void kernel_function(uintptr_t a, uintptr_t b, const int *data, int n, unsigned m);

static bool touched[2][2][BYTES];
static unsigned wrong, launches, without_data, settled;

static void note(uintptr_t address, int writes)
{
    for (int argument = 0; argument < 2; argument++) {
        uintptr_t offset = address - BASE(argument) + BYTES / 2;
        if (offset < BYTES)
            memset(&touched[argument][writes][offset], true, sizeof(int));
    }
}

static void *build_as_c(const char *kernels)
{
    char path[64], command[256];
    snprintf(path, sizeof path, "./footprints-%d.so", (int)getpid());
    snprintf(command, sizeof command, "${CC:-cc} -w -fwrapv -shared -fPIC -o %s -x c -", path);
    FILE *compiler = popen(command, "w"); // NOLINT(cert-env33-c): CC may hold options
    if (!compiler)
        return NULL;
    fprintf(compiler, "%s%s", as_c, kernels);
    void *library = pclose(compiler) == 0 ? dlopen(path, RTLD_NOW) : NULL;
    unlink(path);
    return library;
}

static void run_as_c(void *library, const char *name, struct launch_shape *shape, const int *data,
                     int n, unsigned m)
{
    kernel_function *kernel;
    void *address = dlsym(library, name);
    memcpy((void *)&kernel, (void *)&address, sizeof kernel);
    *(void (**)(uintptr_t, int))dlsym(library, "note") = note;
    *(struct launch_shape **)dlsym(library, "shape") = shape;
    int64_t *id = dlsym(library, "id");
    memset(touched, 0, sizeof touched);
    for (id[2] = 0; id[2] < shape->sizes[2]; id[2]++)
        for (id[1] = 0; id[1] < shape->sizes[1]; id[1]++)
            for (id[0] = 0; id[0] < shape->sizes[0]; id[0]++)
                kernel(BASE(0), BASE(1), data, n, m);
}

static bool is_right(struct launch_footprint *footprint)
{
    static uint8_t marks[BYTES];
    for (uint32_t kind = 0; kind < 4; kind++) {
        mark_touches(footprint, kind / 2, kind % 2, -(int64_t)BYTES / 2, BYTES, marks);
        for (int i = 0; i < BYTES; i++) {
            if (touched[kind / 2][kind % 2][i] ? marks[i] : !(marks[i] & IS_CERTAIN))
                continue;
            tap_note("byte %d of argument %u is %s %s", i - BYTES / 2, kind / 2,
                     marks[i] ? "not really" : "missed as", kind % 2 ? "written" : "read");
            return false;
        }
    }
    return true;
}

static bool check_launch(const struct kernel_model *model, void *library, const char *name,
                         bool uses_data, uint64_t *seed)
{
    struct launch_shape shape = {.rank = random_between(seed, 1, 3)};
    for (int d = 0; d < 3; d++) {
        shape.group[d] = d < shape.rank ? random_between(seed, 1, d ? 3 : 8) : 1;
        shape.sizes[d] = shape.group[d] * (d < shape.rank ? random_between(seed, 1, d ? 2 : 6) : 1);
        shape.offsets[d] = d < shape.rank ? random_between(seed, 0, 1) * 5 : 0;
    }
    int data[64], n = (int)random_between(seed, 0, 24);
    unsigned m = (unsigned)random_between(seed, 0, 40);
    for (size_t i = 0; i < COUNT_OF(data); i++)
        data[i] = (int)random_between(seed, -20, 40);
    run_as_c(library, name, &shape, data, n, m);
    const struct launch_argument arguments[5] = {
        [3] = {.value = &n, .value_bytes = sizeof n}, [4] = {.value = &m, .value_bytes = sizeof m}};
    /* With few steps the analysis is cut short, and must be as true. */
    const int64_t steps[] = {FOOTPRINT_STEPS / 8, random_between(seed, 0, 2000)};
    bool passes = true;
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct launch_footprint footprint = {0};
        passes &= ot_launch_footprint(model, &shape, arguments, steps[i], &footprint);
        if (i == 0 && !uses_data) {
            without_data++;
            settled += ot_footprint_is_settled(&footprint);
        }
        passes &= is_right(&footprint);
        ARRAY_RELEASE(footprint.touches);
    }
    launches++;
    return passes;
}

static void check_seed(uint64_t seed)
{
    struct text kernels = {0}, text = {0}, why_not = {0};
    uint32_t starts[KERNELS + 1] = {0};
    uint64_t first = seed;
    for (unsigned k = 0; k < KERNELS; k++) {
        generate_kernel(&kernels, k, &seed, k % 2);
        starts[k + 1] = kernels.bytes.count;
    }
    ot_text_printf(&text, "%s%s", as_opencl, ot_text_string(&kernels));
    struct kernel_source *source =
        ot_kernel_source_parse(&(struct source_build){.text = ot_text_string(&text)}, &why_not);
    void *library = build_as_c(ot_text_string(&kernels));
    for (unsigned k = 0; k < KERNELS; k++) {
        char name[16];
        snprintf(name, sizeof name, "k%u", k);
        struct kernel_model *model = source ? ot_kernel_model_new(source, name, &why_not) : NULL;
        bool passes = model && library;
        for (int i = 0; passes && i < LAUNCHES; i++)
            passes = check_launch(model, library, name, k % 2, &seed);
        if (!passes && wrong++ < 3)
            tap_note("seed %d: %s\n%.*s", (int)first, ot_text_string(&why_not),
                     (int)(starts[k + 1] - starts[k]), ot_text_string(&kernels) + starts[k]);
        ot_kernel_model_free(model);
    }
    if (library)
        dlclose(library);
    ot_kernel_source_free(source);
    ot_text_release(&kernels);
    ot_text_release(&text);
    ot_text_release(&why_not);
}

int main(int count, char **words)
{
    uint64_t first = count > 1 ? strtoull(words[1], NULL, 10) : 1;
    uint64_t seeds = count > 2 ? strtoull(words[2], NULL, 10) : 2;
    for (uint64_t seed = first; seed < first + seeds; seed++)
        check_seed(seed);
    tap_ok(launches && !wrong, "in %u launches, certain bytes are touched and no others are missed",
           launches);
    tap_ok(settled >= without_data * 0.8, "%u of the %u that use no data are settled", settled,
           without_data);
    return tap_done();
}
