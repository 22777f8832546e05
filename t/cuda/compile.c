/* Compiles CUDA C with the real NVRTC, which needs no driver, as the back end would.
 * Usage: compile [--report] ARCHITECTURE FILE...
 * With --report it prints the assembler's report on each kernel, and the PTX.
 * Exit status: 0 fine, 1 a file was refused, 2 bad usage, 77 there is no NVRTC. */
#include "../../backends/cuda/libraries.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_REFUSED = 1, EXIT_USAGE = 2, EXIT_NO_NVRTC = 77 };

static struct {
    COMPILER_CALLS(CALL_MEMBER)
} nvrtc;

static void *open_in_toolkit(const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", CUDA_LIBDIR, name);
    void *library = dlopen(path, RTLD_LAZY);
    return library ? library : dlopen(name, RTLD_LAZY);
}

static bool load(void)
{
#define SYMBOL(name) CALL_SYMBOL(nvrtc, name)
    static const struct call_symbol symbols[] = {COMPILER_CALLS(SYMBOL)};
    open_in_toolkit("libnvrtc-builtins.so");
    void *library = open_in_toolkit("libnvrtc.so");
    for (size_t i = 0; library && i < COUNT_OF(symbols); i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address)
            return false;
        memcpy(symbols[i].pointer, (const void *)&address, sizeof address);
    }
    return library;
}

static char *read_text(const char *path)
{
    char *text = NULL;
    size_t capacity = 0;
    FILE *file = fopen(path, "r");
    if (!file || getdelim(&text, &capacity, '\0', file) < 0) {
        perror(path);
        exit(EXIT_USAGE);
    }
    fclose(file);
    return text;
}

static void print(nvrtcProgram program, nvrtcResult (*measure)(nvrtcProgram, size_t *),
                  nvrtcResult (*get)(nvrtcProgram, char *))
{
    size_t bytes = 0;
    measure(program, &bytes);
    char *text = calloc(bytes + 1, 1);
    if (text && get(program, text) == NVRTC_SUCCESS)
        puts(text);
    free(text);
}

static bool compile(const char *path, const char *architecture, bool reports)
{
    char option[64], *source = read_text(path);
    snprintf(option, sizeof option, "--gpu-architecture=%s", architecture);
    const char *options[] = {option, "--std=c++17", "--disable-warnings", "--ptxas-options=-v"};
    nvrtcProgram program = NULL;
    size_t bytes = 0;
    bool ok = nvrtc.nvrtcCreateProgram(&program, source, path, 0, NULL, NULL) == NVRTC_SUCCESS &&
              nvrtc.nvrtcCompileProgram(program, reports ? 4 : 3, options) == NVRTC_SUCCESS &&
              nvrtc.nvrtcGetCUBINSize(program, &bytes) == NVRTC_SUCCESS && bytes;
    if (!ok)
        printf("%s does not compile for %s\n", path, architecture);
    if (!ok || reports)
        print(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog);
    if (ok && reports)
        print(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX);
    nvrtc.nvrtcDestroyProgram(&program);
    free(source);
    return ok;
}

int main(int argc, char **argv)
{
    bool reports = argc > 1 && strcmp(argv[1], "--report") == 0, ok = true;
    if (argc < 2 + reports) {
        fputs("usage: compile [--report] ARCHITECTURE FILE...\n", stderr);
        return EXIT_USAGE;
    }
    if (!load())
        return EXIT_NO_NVRTC;
    for (int i = 2 + reports; i < argc; i++)
        ok = compile(argv[i], argv[1 + reports], reports) && ok;
    return ok ? EXIT_SUCCESS : EXIT_REFUSED;
}
