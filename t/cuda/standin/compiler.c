/* NVRTC's calls. An image holds the source itself, which the host's C++ compiler builds into a
 * shared object. Those are kept by the hash of the source and the shim. */
#include "standin.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <nvrtc.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHIM STANDIN_FOLDER "/shim.hpp"

/* NVIDIA's header names this struct. */
struct _nvrtcProgram { /* NOLINT(bugprone-reserved-identifier) */
    char *source, *image, *log;
    bool is_ptx;
};

struct path {
    char string[PATH_MAX];
};

static const int architectures[] = {75, 80, 86, 89, 90, 100, 120};

#ifdef __x86_64__
#define FMA_INSTRUCTIONS "-mfma"
#else
#define FMA_INSTRUCTIONS "-ffp-contract=fast"
#endif

static bool contracts(void)
{
    return standin_setting("STANDIN_CUDA_FMA", 0);
}

/* Empty if it cannot be read. */
static char *read_file(const char *path)
{
    struct stat status;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    size_t bytes = file >= 0 && fstat(file, &status) == 0 ? (size_t)status.st_size : 0;
    char *text = standin_alloc(bytes + 1);
    if (bytes && read(file, text, bytes) < 0)
        *text = '\0';
    if (file >= 0)
        close(file);
    return text;
}

static const char *cache_folder(void)
{
    const char *folder = getenv("STANDIN_CUDA_CACHE");
    return folder ? folder : STANDIN_DEFAULT_CACHE;
}

static struct path cached(const char *source, const char *suffix, bool is_temporary)
{
    static uint64_t shim_hash;
    if (!shim_hash) {
        char *shim = read_file(SHIM);
        shim_hash = XXH3_64bits(shim, strlen(shim));
        free(shim);
        mkdir(cache_folder(), 0777);
    }
    struct path path;
    char process[16] = "";
    if (is_temporary)
        snprintf(process, sizeof process, "-%d", (int)getpid());
    snprintf(path.string, sizeof path.string, "%s/%016" PRIx64 "%s.%s", cache_folder(),
             (uint64_t)XXH3_64bits_withSeed(source, strlen(source), shim_hash + contracts()),
             process, suffix);
    return path;
}

static struct path header_folder(void)
{
    struct path path;
    snprintf(path.string, sizeof path.string, "%s/include", cache_folder());
    return path;
}

/* The compiler reads a program's own headers from files. */
static bool keep_header(const char *name, const char *text)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", header_folder().string, name);
    char *kept = read_file(path);
    bool is_kept = strcmp(kept, text) == 0 && access(path, R_OK) == 0;
    free(kept);
    if (is_kept)
        return true;
    struct path temporary = cached(text, "h", true);
    mkdir(header_folder().string, 0777);
    FILE *file = fopen(temporary.string, "we");
    return file && (fputs(text, file), fclose(file) == 0) && rename(temporary.string, path) == 0;
}

/* Every `extern __shared__` array starts where the launch's shared memory does. The file is also
 * given to the real NVRTC, so this is left to macros that are empty there. */
static void write_with_shared_arrays(FILE *file, const char *source)
{
    static const char declaration[] = "extern __shared__";
    if (strstr(source, declaration))
        fputs("#ifndef STANDIN_EXPORT\n#define STANDIN_EXTERN_SHARED extern __shared__\n"
              "#define STANDIN_AT_SHARED\n#endif\n",
              file);
    for (const char *found; (found = strstr(source, declaration));) {
        const char *rest = found + strlen(declaration);
        int length = (int)strcspn(rest, ";");
        fprintf(file, "%.*sSTANDIN_EXTERN_SHARED%.*s STANDIN_AT_SHARED", (int)(found - source),
                source, length, rest);
        source = rest + length;
    }
    fputs(source, file);
}

/* A generated kernel's line starts with KERNEL(size) and its name. A user's kernel is the first to
 * be declared with C linkage. */
static bool write_source(const char *path, const char *source)
{
    FILE *file = fopen(path, "we");
    if (!file)
        return false;
    write_with_shared_arrays(file, source);
    fputs("\n#ifdef STANDIN_EXPORT\n", file);
    for (const char *line = source; (line = strstr(line + 1, "\nKERNEL("));) {
        const char *name = strchr(line, ')') + 1;
        fprintf(file, "STANDIN_EXPORT(%.*s)\n", (int)strcspn(name, "("), name);
    }
    static const char declaration[] = "\nextern \"C\" __global__ void ",
                      bounds[] = "__launch_bounds__";
    const char *declared = strstr(source, declaration);
    if (declared) {
        declared += strlen(declaration);
        if (strncmp(declared, bounds, strlen(bounds)) == 0)
            declared = strchr(declared, ')') + 1;
        fprintf(file, "STANDIN_EXPORT(%.*s)\n", (int)strcspn(declared, "("), declared);
    }
    fputs("#endif\n", file);
    return fclose(file) == 0;
}

static bool run_compiler(const char *source, const char *object, const char *log)
{
    const char *shim = SHIM, *toolkit_headers = STANDIN_FOLDER "/include";
    struct path headers = header_folder();
    const char *command[] = {"g++",
                             "-std=c++17",
                             contracts() ? "-O1" : "-O0",
                             "-fexpensive-optimizations", /* the part of -O2 that contracts */
                             "-fno-strict-aliasing",
                             "-funsigned-char", /* as NVRTC has it on an Arm host */
                             contracts() ? FMA_INSTRUCTIONS : "-ffp-contract=off",
                             "-w",
                             "-pipe",
                             "-shared",
                             "-fPIC",
                             "-nostdlib",
                             "-fvisibility=hidden",
                             "-fno-exceptions",
                             "-fno-asynchronous-unwind-tables",
                             "-fno-stack-protector",
                             "-fsanitize=alignment",
                             "-fno-sanitize=null",
                             "-nostdinc",
                             "-I",
                             headers.string,
                             "-I",
                             toolkit_headers,
                             "-include",
                             shim,
                             "-x",
                             "c++",
                             source,
                             "-o",
                             object,
                             NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC,
                                     0666);
    pid_t child;
    int status = 1;
    if (posix_spawnp(&child, command[0], &actions, NULL, (char *const *)command, environ) == 0)
        waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&actions);
    return status == 0;
}

/* Gives null, or the compiler's log. Other processes share the folder, so files arrive whole. */
static char *build(const char *source)
{
    if (access(cached(source, "so", false).string, R_OK) == 0)
        return NULL;
    struct path text = cached(source, "cu", true), object = cached(source, "so", true),
                log = cached(source, "log", true);
    bool ok = write_source(text.string, source) &&
              run_compiler(text.string, object.string, log.string) &&
              rename(text.string, cached(source, "cu", false).string) == 0 &&
              rename(object.string, cached(source, "so", false).string) == 0;
    char *messages = ok ? NULL : read_file(log.string);
    unlink(log.string);
    return messages;
}

void *standin_load_source(const char *source)
{
    free(build(source));
    const char *list_name = getenv("STANDIN_CUDA_SOURCES");
    FILE *list = list_name ? fopen(list_name, "ae") : NULL;
    if (list) {
        fprintf(list, "%s\n", cached(source, "cu", false).string);
        fclose(list);
    }
    void *library = dlopen(cached(source, "so", false).string, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        fprintf(stderr, "stand-in: %s\n", dlerror());
    return library;
}

nvrtcResult nvrtcVersion(int *major, int *minor)
{
    *major = CUDA_VERSION / 1000;
    *minor = CUDA_VERSION % 1000 / 10;
    return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult result)
{
    return result == NVRTC_ERROR_COMPILATION ? "NVRTC_ERROR_COMPILATION" : "a refusal";
}

nvrtcResult nvrtcGetNumSupportedArchs(int *numArchs)
{
    *numArchs = sizeof architectures / sizeof *architectures;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int *supportedArchs)
{
    memcpy(supportedArchs, architectures, sizeof architectures);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *prog, const char *src, const char *name,
                               int numHeaders, const char *const *headers,
                               const char *const *includeNames)
{
    (void)name;
    bool ok = src;
    standin_lock();
    for (int i = 0; ok && i < numHeaders && strstr(src, "#include"); i++)
        ok = keep_header(includeNames[i], headers[i]);
    standin_unlock();
    if (!ok)
        return NVRTC_ERROR_INVALID_INPUT;
    *prog = standin_alloc(sizeof **prog);
    (*prog)->source = strdup(src);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *prog)
{
    free((*prog)->source);
    free((*prog)->image);
    free((*prog)->log);
    free(*prog);
    *prog = NULL;
    return NVRTC_SUCCESS;
}

static bool is_known(const char *architecture)
{
    const char *number = strchr(architecture, '_');
    for (size_t i = 0; number && i < sizeof architectures / sizeof *architectures; i++)
        if (strtol(number + 1, NULL, 10) == architectures[i])
            return true;
    return false;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char *const *options)
{
    static const char option[] = "--gpu-architecture=";
    const char *architecture = "compute_75";
    for (int i = 0; i < numOptions; i++)
        if (strncmp(options[i], option, strlen(option)) == 0)
            architecture = options[i] + strlen(option);
    if (!is_known(architecture))
        return NVRTC_ERROR_INVALID_OPTION;
    prog->is_ptx = strncmp(architecture, "sm_", 3) != 0;
    standin_lock();
    prog->log = build(prog->source);
    standin_unlock();
    if (prog->log)
        return NVRTC_ERROR_COMPILATION;
    return asprintf(&prog->image, IMAGE_HEADER "%s\n%s", architecture, prog->source) < 0
               ? NVRTC_ERROR_OUT_OF_MEMORY
               : NVRTC_SUCCESS;
}

static nvrtcResult give(const char *text, char *copy, size_t *bytes)
{
    if (!text)
        return NVRTC_ERROR_INVALID_PROGRAM;
    if (copy)
        memcpy(copy, text, strlen(text) + 1);
    if (bytes)
        *bytes = strlen(text) + 1;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram prog, size_t *logSizeRet)
{
    return give(prog->log ? prog->log : "", NULL, logSizeRet);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram prog, char *log)
{
    return give(prog->log ? prog->log : "", log, NULL);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t *cubinSizeRet)
{
    return give(prog->is_ptx ? NULL : prog->image, NULL, cubinSizeRet);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char *cubin)
{
    return give(prog->is_ptx ? NULL : prog->image, cubin, NULL);
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram prog, size_t *ptxSizeRet)
{
    return give(prog->image, NULL, ptxSizeRet);
}

nvrtcResult nvrtcGetPTX(nvrtcProgram prog, char *ptx)
{
    return give(prog->image, ptx, NULL);
}
