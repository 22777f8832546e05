/* Compiles CUDA C with the real NVRTC, which needs no driver, as the back end would.
 * Usage: compile [--report] ARCHITECTURE FILE...
 * With --report it prints the assembler's report on each kernel, and the PTX.
 * Exit status: 0 fine, 1 a file was refused, 2 bad usage, 77 there is no NVRTC. */
#include "../../backends/cuda/libraries.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_REFUSED = 1, EXIT_USAGE = 2, EXIT_NO_NVRTC = 77 };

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
    char *source = read_text(path);
    nvrtcProgram program;
    size_t bytes = 0;
    bool ok = ot_cuda_compile(source, architecture, reports ? "--ptxas-options=-v" : NULL,
                              &program) == NVRTC_SUCCESS &&
              ot_cuda.nvrtcGetCUBINSize(program, &bytes) == NVRTC_SUCCESS && bytes;
    if (!ok)
        printf("%s does not compile for %s\n", path, architecture);
    if (!ok || reports)
        print(program, ot_cuda.nvrtcGetProgramLogSize, ot_cuda.nvrtcGetProgramLog);
    if (ok && reports)
        print(program, ot_cuda.nvrtcGetPTXSize, ot_cuda.nvrtcGetPTX);
    ot_cuda.nvrtcDestroyProgram(&program);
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
    if (!ot_cuda_load_compiler(CUDA_VERSION / 1000))
        return EXIT_NO_NVRTC;
    for (int i = 2 + reports; i < argc; i++)
        ok = compile(argv[i], argv[1 + reports], reports) && ok;
    return ok ? EXIT_SUCCESS : EXIT_REFUSED;
}
