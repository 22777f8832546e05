/* Gives libclang the macros that a driver defines, so that both read the same source.
 *
 * No call tells them. So the driver builds a small program, with a kernel for each reserved name in
 * the source's conditions. The kernel's name ends with what that name expands to. */
#include "programs.h"

#include "core/hash_table.h"

#include <stdlib.h>

#define PROBE_START "#define PASTE(a, b) a##b\n#define NAME(a, b) PASTE(a, b)\n"

static struct answer {
    uint64_t key;
    char *definitions;
    UT_hash_handle hh;
} * answers;

static const char name_letters[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

typedef ARRAY(char *) name_list;

static bool is_reserved(const char *name)
{
    static const char *const prefixes[] = {"_", "cl_", "cles_", "CL_", "FP_FAST_", "POCL_"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return strncmp(name, "__has_", 6) != 0 && strncmp(name, "__is_", 5) != 0 &&
                   strncmp(name, "__LINE__", 8) != 0;
    return false;
}

static void add_name(name_list *names, const char *start, size_t length, const char *options)
{
    struct text text = {0};
    ot_text_append(&text, start, length);
    char *name = ot_text_take(&text);
    bool is_new = name && !strstr(options, name);
    for (uint32_t i = 0; is_new && i < names->count; i++)
        is_new = strcmp(names->items[i], name) != 0;
    if (!is_new || !ARRAY_PUSH(*names, name))
        ot_free(name);
}

/* A condition may also reach a version through a macro of the source's own. */
static void find_names(name_list *names, const char *text, const char *options)
{
    while ((text = strchr(text, '#'))) {
        text += 1 + strspn(text + 1, " \t");
        bool is_condition = strncmp(text, "if", 2) == 0 || strncmp(text, "elif", 4) == 0;
        if (!is_condition && strncmp(text, "define", 6) != 0)
            continue;
        while (*text &&
               (*text != '\n' || text[-1] == '\\' || (text[-1] == '\r' && text[-2] == '\\'))) {
            size_t length = strspn(text, name_letters);
            if (length && (is_condition ? is_reserved(text) : strncmp(text, "__OPENCL_", 9) == 0))
                add_name(names, text, length, options);
            text += length ? length : 1;
        }
    }
}

/* The kernels are "m0_VALUE;m1_VALUE", in any order. A name that is no macro is its own value. */
static char *definitions_from(const char *kernels, const name_list *names)
{
    struct text text = {0};
    ot_text_add(&text, "\n");
    for (char *value; *kernels == 'm'; kernels += *kernels == ';') {
        unsigned long index = strtoul(kernels + 1, &value, 10);
        int length = (int)strcspn(value, ";");
        kernels = value + length;
        if (index >= names->count || !length)
            continue;
        const char *name = names->items[index];
        ot_text_printf(&text, "#undef %s\n", name);
        if (strlen(name) + 1 != (size_t)length || strncmp(name, value + 1, strlen(name)) != 0)
            ot_text_printf(&text, "#define %s %.*s\n", name, length - 1, value + 1);
    }
    return ot_text_take(&text);
}

static char *ask_driver(cl_program program, cl_device_id device, const char *source,
                        const char *options, const name_list *names)
{
    cl_context context = NULL;
    ot_layer.next.clGetProgramInfo(program, CL_PROGRAM_CONTEXT, sizeof(cl_context), &context, NULL);
    cl_program probe = ot_layer.next.clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (!probe)
        return NULL;
    size_t bytes;
    char *kernels =
        ot_layer.next.clBuildProgram(probe, 1, &device, options, NULL, NULL) == CL_SUCCESS
            ? ot_program_info(probe, CL_PROGRAM_KERNEL_NAMES, &bytes)
            : NULL;
    char *definitions = kernels ? definitions_from(kernels, names) : NULL;
    ot_free(kernels);
    ot_layer.next.clReleaseProgram(probe);
    return definitions;
}

/* The standard's own options define macros too, such as __FAST_RELAXED_MATH__. */
static void add_standard_options(struct text *out, const char *options)
{
    static const char blanks[] = " \t\r\n";
    for (size_t length; *(options += strspn(options, blanks)); options += length) {
        length = strcspn(options, blanks);
        if (strncmp(options, "-cl-", 4) == 0)
            ot_text_printf(out, "%.*s ", (int)length, options);
    }
}

/* They are kept for good. Null if the driver does not tell. */
static const char *definitions_of(cl_program program, cl_device_id device, const char *options,
                                  const name_list *names)
{
    struct text source = {0}, standard = {0};
    add_standard_options(&standard, options);
    ot_text_add(&source, PROBE_START);
    for (uint32_t i = 0; i < names->count; i++)
        ot_text_printf(&source, "__kernel void NAME(m%u_, %s)(int unused) {}\n", i,
                       names->items[i]);
    uint64_t key =
        XXH3_64bits_withSeed(ot_text_string(&standard), standard.bytes.count, (uintptr_t)device);
    key = XXH3_64bits_withSeed(ot_text_string(&source), source.bytes.count, key);
    struct answer *answer = NULL;
    ot_layer_lock();
    HASH_FIND(hh, answers, &key, sizeof key, answer);
    ot_layer_unlock();
    if (!answer && (answer = ot_alloc_zeroed(1, sizeof *answer))) {
        answer->key = key;
        answer->definitions =
            ask_driver(program, device, ot_text_string(&source), ot_text_string(&standard), names);
        ot_layer_lock();
        HASH_ADD(hh, answers, key, sizeof key, answer);
        ot_layer_unlock();
    }
    ot_text_release(&source);
    ot_text_release(&standard);
    return answer ? answer->definitions : NULL;
}

static char *extensions_of(cl_device_id device)
{
    size_t bytes = 0;
    cl_api_clGetDeviceInfo ask = ot_layer.next.clGetDeviceInfo;
    char *text =
        ask(device, CL_DEVICE_EXTENSIONS, 0, NULL, &bytes) ? NULL : ot_alloc_zeroed(bytes + 1, 1);
    if (text)
        ask(device, CL_DEVICE_EXTENSIONS, bytes, text, NULL);
    return text;
}

/* Only a parse tells which files the source includes, and they may test further names. */
static struct kernel_source *parse_with_macros(cl_program program, cl_device_id device,
                                               struct source_build build, name_list *names,
                                               struct text *why_not)
{
    const char *options = build.options ? build.options : "";
    for (;;) {
        uint32_t known = names->count;
        build.definitions = known ? definitions_of(program, device, options, names) : "";
        if (!build.definitions) {
            ot_text_add(why_not, "it tests a macro of the driver's whose value is not known");
            return NULL;
        }
        struct text included = {0};
        build.included = &included;
        struct kernel_source *source = ot_kernel_source_parse(&build, why_not);
        find_names(names, ot_text_string(&included), options);
        ot_text_release(&included);
        if (names->count == known)
            return source;
        ot_kernel_source_free(source);
        ot_text_release(why_not);
    }
}

struct kernel_source *ot_parse_for_device(cl_program program, cl_device_id device,
                                          struct source_build build, struct text *why_not)
{
    const char *options = build.options ? build.options : "";
    name_list names = {0};
    if (!ot_libclang_load())
        find_names(&names, build.text, options);
    for (uint32_t i = 0; !ot_libclang_load() && i < build.header_count; i++)
        find_names(&names, build.headers[i].text, options);
    cl_uint bits = 64;
    ot_layer.next.clGetDeviceInfo(device, CL_DEVICE_ADDRESS_BITS, sizeof bits, &bits, NULL);
    build.has_32_bit_addresses = bits == 32;
    char *extensions = extensions_of(device);
    build.extensions = extensions;
    struct kernel_source *source = parse_with_macros(program, device, build, &names, why_not);
    ot_free(extensions);
    while (names.count)
        ot_free(names.items[--names.count]);
    ARRAY_RELEASE(names);
    return source;
}
