/* What a user's source may hide: a write to an `in`, and a file that has changed. */
#include "conformance/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIGNATURE "k(out f32 y, in f32 other, in f32 x)"

struct sample {
    const char *name, *before, *body;
};

static optrace_kernel define_portable(struct sample sample)
{
    char source[2048];
    snprintf(source, sizeof source,
             "%s\nkernel void k(global float *y, global float *other, global float *x)\n"
             "{ int i = get_global_id(0); %s }\n",
             sample.before, sample.body);
    return optrace_define_portable_kernel(SIGNATURE, source);
}

/* Whether it gives y that value from other = 1 and x = 2. The kernel is freed. */
static bool gives(optrace_kernel kernel, float value)
{
    optrace_tensor arguments[] = {vector(0), vector(1), vector(2)};
    optrace_launch(kernel, SHAPE(LENGTH), LIST_LENGTH(arguments), arguments);
    optrace_free_kernel(kernel);
    return holds(arguments[0], value) && holds(arguments[2], 2);
}

static void test_plain_writes(void)
{
    static const struct sample samples[] = {
        {"an assignment", "", "x[i] = 1;"},
        {"a compound assignment", "", "if (i) x[i] *= 2;"},
        {"an increment", "", "++*(x + i);"},
        {"a pointer that moves", "", "x += i; *x++ = 1;"},
        {"a copy of the pointer", "", "global float *row = &x[i], *end; row[0] = 1;"},
        {"a copy of a copy", "", "global float *p, *q; p = x + 1; q = p; *q -= 1;"},
        {"a choice", "", "global float *p = y[0] >= 5 ? y : x; p[0] = 1;"},
        {"a choice in brackets", "", "(i == 1 ? x : y)[0] = 1;"},
        {"a cast", "", "((global int *)x)[i] |= 1;"},
        {"a member", "struct pair { float a; };", "((global struct pair *)x)->a = 1;"},
        {"an atomic", "", "atomic_inc((global int *)&x[i]);"},
        {"a vector store", "", "vstore4(0, i, x);"},
        {"a helper's helper",
         "void set(int i, global float *to) { to[i] = 1; }\n"
         "void pass(global float *p) { set(0, p); }",
         "pass(x + i);"},
    };
    for (int i = 0; i < LIST_LENGTH(samples); i++) {
        define_portable(samples[i]);
        expect_error("bad_signature", "'x' of 'k' is declared 'in'", samples[i].name);
    }
    optrace_define_kernel("k(in f32 x[n])", "kernel void k(global float *x) {\n x(0) = 1; }", NULL);
    expect_error("bad_signature", "line 2", "OpenCL C, through the macro of a strided parameter");
    optrace_define_kernel("k(local f32 tile[4], in f32 x)", NULL,
                          "__global__ void k(const float *x) { *const_cast<float *>(x) = 1; }");
    expect_error("bad_signature", "'x' of 'k'", "CUDA C, through const_cast");
}

static void test_write_in_a_macro(void)
{
    gives(define_portable((struct sample){"", "#define CLEAR(p) p[i] = 0", "CLEAR(x);"}), 0);
    expect_error("bad_signature", "is declared 'in'", "a launch finds one in a macro");
}

static void test_reads(void)
{
    static const struct sample samples[] = {
        {"an index", "", "y[(int)x[i]] = x[i] <= 1; if (x[i]) ++i; i = i++ + x[0] == 2;"},
        {"a pointer that is pointed elsewhere", "", "global float *p = x; p = y; p[i] = 1;"},
        {"an inner variable of the same name", "", "{ float x[2]; x[0] = 1; }"},
        {"a member of the same name", "struct s { float x[2]; };", "struct s s; s.x[0] = 1;"},
        {"a difference of pointers", "", "long d = x + i - x; *(y + d) = 1; *(d + y) = 1;"},
        {"a choice that is read", "", "global float *p = i ? x : y; y[i] = p[0] + *(i ? y : x);"},
        {"a table of addresses", "", "((global float **)x)[0][i] = 1; *(float *)x[i] = 1;"},
        {"a copy in a block that has ended", "",
         "{ global float *p = x; } { global float *p = y; *p = 1; }"},
        {"a helper's other parameter", "void f(global float *a, global float *b) { *a = *b; }",
         "f(y, x); vstore4(vload4(0, x), 0, y);"},
        {"a write that is not compiled", "", "\n#if 0\nx[i] = 1;\n#endif\n"},
    };
    for (int i = 0; i < LIST_LENGTH(samples); i++) {
        optrace_free_kernel(define_portable(samples[i]));
        expect(true, "no write is seen in %s", samples[i].name);
    }
    struct sample helper = {"", "float at(global float *p, int i) { return p[i]; }",
                            "global float *row = other; x += i; y[i] = at(x, 0) + row[i];"};
    expect(gives(define_portable(helper), 3), "a kernel that leaves out const and only reads runs");
}

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    if (file) {
        fputs(text, file);
        fclose(file);
    }
}

static optrace_kernel define_including(const char *directives)
{
    return define_portable((struct sample){"", directives, "y[i] = FACTOR;"});
}

static void test_includes(void)
{
    static const char nested[] = "#include <lib/outer.h>\n#include \"lib/../lib/inner.h\" // again";
    mkdir("lib", S_IRWXU);
    write_file("lib/outer.h", "#if 1\n # include \"inner.h\"\n#endif");
    write_file("lib/inner.h", "#pragma once\nenum { FACTOR = 3 };\n");
    optrace_kernel early = define_including(nested);
    write_file("lib/inner.h", "#pragma once\nenum { FACTOR = 5 };\n");
    expect(gives(early, 3), "included files are read when the kernel is defined");
    expect(gives(define_including(nested), 5), "a new definition sees an edit, at any depth");
    struct counts before = counts_now();
    expect(gives(define_including(nested), 5) && !counts_since(before).built,
           "with no edit, nothing is built");

    gives(define_including(
              "#include \"lib/outer.h\"\n#if 0\n#include \"lib/outer.h\"\n#endif\nwrong;"),
          0);
    const char *log = optrace_error() ? optrace_error()->message : "";
    bool names_line = strstr(log, "k:5") || strstr(log, "k(5)");
    expect(took_error("kernel_build_failed") && names_line,
           "the lines after an include keep their numbers");
}

static void test_include_by_macro(const char *folder)
{
    char directives[1024];
    snprintf(directives, sizeof directives, "#define HEADER \"%s/lib/inner.h\"\n#include HEADER",
             folder);
    bool first = gives(define_including(directives), 5);
    write_file("lib/inner.h", "#define FACTOR 7\n");
    expect(first && gives(define_including(directives), 7),
           "an edit is seen in a file that a macro names");
}

int main(void)
{
    start_on_device();
    optrace_scope arena = optrace_enter_arena();
    test_plain_writes();
    test_write_in_a_macro();
    test_reads();
    char folder[] = "/tmp/optrace-includes-XXXXXX";
    if (tap_ok(mkdtemp(folder) && chdir(folder) == 0, "there is a folder for headers")) {
        test_includes();
        test_include_by_macro(folder);
        remove("lib/inner.h");
        remove("lib/outer.h");
        remove("lib");
        remove(folder);
    }
    optrace_exit(arena);
    return tap_done();
}
