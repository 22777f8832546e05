/* The library is right when a plugin or ctypes loads it. Its thread-local data is then made on each
 * thread's first call, while that call's arguments are still in registers. */
#include <optrace.h>

#include "support/tap.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static __typeof__(optrace_scalar) *make_scalar;
static __typeof__(optrace_read) *read_tensor;
static __typeof__(optrace_free) *free_tensor;

static void *pass_a_double(void *result)
{
    optrace_tensor scalar = make_scalar(2.5);
    read_tensor(scalar, result, sizeof(double));
    free_tensor(scalar);
    return NULL;
}

int main(void)
{
    char path[4096];
    const char *build = getenv("top_builddir");
    snprintf(path, sizeof path, "%s/.libs/liboptrace.so", build ? build : ".");
    FILE *file = fopen(path, "rb");
    if (!file)
        return puts("1..0 # SKIP the shared library is not built") < 0;
    fclose(file);
    void *library = dlopen(path, RTLD_NOW);
    if (!tap_ok(library, "the library loads")) {
        tap_note("%s", dlerror());
        return tap_done();
    }
    make_scalar = dlsym(library, "optrace_scalar");
    read_tensor = dlsym(library, "optrace_read");
    free_tensor = dlsym(library, "optrace_free");
    double on_main = 0, on_other = 0;
    pass_a_double(&on_main);
    tap_ok(on_main == 2.5, "the first call keeps its double");
    pthread_t thread;
    if (pthread_create(&thread, NULL, pass_a_double, &on_other) == 0)
        pthread_join(thread, NULL);
    tap_ok(on_other == 2.5, "and so does a new thread's");
    return tap_done();
}
