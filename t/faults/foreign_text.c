/* Neither the program's locale nor its names change what the library computes, compiles or prints.
 * Turkish has a decimal comma, and its I is not the capital of i. */
#include "conformance/process.h"

#include <locale.h>
#include <math.h>
#include <regex.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* It would end a comment, a string or a line, and then break the build. */
static const char hostile_name[] = "*/ \"\n#error injected\n%n\\";

static const char *name = "plain", *locale = "C";

static void halve(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    *out = optrace_expr_mul(*in, optrace_expr_const(0.5));
}

static void halve_and_bend(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_tensor half;
    optrace_pointwise(halve, 1, &in->tensor, 1, &half, config);
    out->tensor = optrace_gelu(half);
}

/* The kernel holds fractions as literals. All that the library prints goes to the file `log`. */
static int compute(void)
{
    setenv("OPTRACE_RACES", "REPAIR", 1);
    setenv("OPTRACE_CACHE_DIR", "off", 1);
    setenv("OPTRACE_DUMP", "dump", 1);
    if (!setlocale(LC_ALL, locale) || !freopen("log", "w", stderr))
        return false;
    optrace_function f = optrace_compile(name, halve_and_bend, 1, 1);
    optrace_set_skip_body(f, true);
    optrace_value x = {.tensor = vector(1)}, bent;
    optrace_set_name(x.tensor, name);
    optrace_set_stream_name(CURRENT, name);
    optrace_scope trace = optrace_enter_trace(name), annotation = optrace_enter_annotation(name);
    optrace_call(f, &x, &bent, NULL, 0);
    optrace_tensor y = optrace_keep(optrace_add(bent.tensor, optrace_scalar(0.25)));
    optrace_exit(annotation);
    optrace_exit(trace);
    optrace_free_function(f);
    float values[LENGTH] = {0};
    optrace_read(y, values, sizeof values);
    return fabs(values[0] - (0.25 * (1 + erf(0.5 / sqrt(2))) + 0.25)) < 1e-6;
}

static int compute_and_fail(void)
{
    int is_right = compute();
    optrace_arange(OPTRACE_I32, 0.5, 2, 1);
    return is_right;
}

enum { TEXT_BYTES = 1 << 18 };

static bool read_file(const char *path, char text[TEXT_BYTES])
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    text[fread(text, 1, TEXT_BYTES - 1, file)] = '\0';
    return fclose(file) == 0 && strlen(text) < TEXT_BYTES - 1;
}

static bool file_has(const char *path, const char *pattern)
{
    static char text[TEXT_BYTES];
    regex_t compiled;
    if (!read_file(path, text) || regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    bool matches = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return matches;
}

static bool has_source(const char *wanted)
{
    static char source[TEXT_BYTES];
    struct outcome outcome = run_process("OPTRACE_LOG", "kernels", compute);
    return outcome.answer && read_file("log", source) && strcmp(source, wanted) == 0;
}

/* The names in a signature do go into the source, so they must be identifiers. */
static int refuses_code_as_names(void)
{
    static const char *const signatures[] = {"f{(in f32 x)",     "f(in f32 x;y)",
                                             "f(in f32 x[n+1])", "f(in f32 x[n\n#error])",
                                             "f(in f32 x\")",    "f\xff(in f32 x)"};
    int refused = 0;
    for (int i = 0; i < LIST_LENGTH(signatures); i++) {
        optrace_define_portable_kernel(signatures[i], "kernel void f(global float *x) {}");
        refused += took_error("bad_signature");
    }
    return refused == LIST_LENGTH(signatures);
}

static bool make_turkish(void)
{
    char *words[] = {"localedef", "-i", "tr_TR", "-f", "ISO-8859-9", "./tr_TR", NULL};
    pid_t child;
    int status = -1;
    return posix_spawnp(&child, words[0], NULL, NULL, words, environ) == 0 &&
           waitpid(child, &status, 0) == child && status == 0 &&
           setenv("LOCPATH", scratch_folder(), 1) == 0;
}

static void test_locale(const char *source)
{
    locale = "tr_TR";
    tap_ok(has_source(source), "a locale changes neither a result nor a kernel's source");
    struct outcome outcome = run_process("OPTRACE_TIMELINE", "timeline", compute_and_fail);
    tap_ok(outcome.answer && strstr(outcome.message, "the start 0.5"), "nor a message");
    tap_ok(file_has("dump", "scalar[(]0[.]25[)]"), "nor a dump");
    tap_ok(file_has("log", "[0-9][.][0-9]{3} ms"), "nor a timeline's summary");
}

int main(void)
{
    static char source[TEXT_BYTES];
    start_parent();
    bool has_run = chdir(scratch_folder()) == 0 &&
                   run_process("OPTRACE_LOG", "kernels", compute).answer &&
                   read_file("log", source);
    tap_ok(has_run && strstr(source, "0.70710"), "a kernel's source holds a fraction");
    name = hostile_name;
    tap_ok(has_source(source), "no name changes that source");
    tap_ok(run_process(NULL, NULL, refuses_code_as_names).answer,
           "a signature takes no code as a name");
    if (make_turkish())
        test_locale(source);
    else
        tap_skip("localedef cannot make a Turkish locale (Debian: locales)");
    return tap_done();
}
