/* A library of its own: see preload.h. It is built with no sanitizer, as any program must load it.
 */
#include "preload.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* Sets a pointer to the function that this library stands in front of. Another library's
 * constructor may call before this one's has run, and dlsym may itself call free. */
#define FIND_NEXT(name) ((next_##name) || (find_next(#name, &next_##name), next_##name))

static void (*next_free)(void *);
static void *(*next_realloc)(void *, size_t);
static int (*next_munmap)(void *, size_t);
static ssize_t (*next_read)(int, void *, size_t);
static ssize_t (*next_write)(int, const void *, size_t);
static ssize_t (*next_writev)(int, const struct iovec *, int);
static size_t (*next_fread)(void *, size_t, size_t, FILE *);
static size_t (*next_fwrite)(const void *, size_t, size_t, FILE *);
static int (*next_pthread_create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
static action_setter *next_sigaction;
static sighandler_t (*next_signal)(int, sighandler_t);
static sighandler_t (*next___sysv_signal)(int, sighandler_t);

static void find_next(const char *name, void *pointer)
{
    static THREAD_LOCAL volatile bool is_looking;
    if (is_looking)
        return;
    is_looking = true;
    void *address = dlsym(RTLD_NEXT, name);
    memcpy(pointer, &address, sizeof address);
    is_looking = false;
}

static struct guard_thread *thread(void)
{
    static THREAD_LOCAL struct guard_thread state;
    return &state;
}

static int set_real_action(int number, const struct sigaction *action, struct sigaction *old)
{
    return FIND_NEXT(sigaction) ? next_sigaction(number, action, old) : -1;
}

struct preload optrace_preload = {.key = -1, .thread = thread, .set_real_action = set_real_action};

__attribute__((constructor)) static void start(void)
{
    int error = errno;
    /* A later dlsym would wipe out the message that the program is about to get from dlerror. */
    (void)(FIND_NEXT(free) && FIND_NEXT(realloc) && FIND_NEXT(munmap) && FIND_NEXT(sigaction) &&
           FIND_NEXT(signal) && FIND_NEXT(__sysv_signal) && FIND_NEXT(read) && FIND_NEXT(write) &&
           FIND_NEXT(writev) && FIND_NEXT(fread) && FIND_NEXT(fwrite) && FIND_NEXT(pthread_create));
#if defined(__x86_64__) && defined(PKEY_DISABLE_ACCESS)
    optrace_preload.key = pkey_alloc(0, 0);
#endif
    errno = error;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier,cert-dcl*):
 * these are others' functions */
void free(void *memory)
{
    release_hook *hook = optrace_preload.before_release;
    if (hook && memory)
        hook(memory, malloc_usable_size(memory), __builtin_return_address(0));
    if (FIND_NEXT(free))
        next_free(memory);
}

/* Whether it moves the block is chance, so it counts as freeing it. */
void *realloc(void *memory, size_t bytes)
{
    release_hook *hook = optrace_preload.before_release;
    if (hook && memory)
        hook(memory, malloc_usable_size(memory), __builtin_return_address(0));
    return FIND_NEXT(realloc) ? next_realloc(memory, bytes) : NULL;
}

int munmap(void *memory, size_t bytes)
{
    release_hook *hook = optrace_preload.before_release;
    if (hook)
        hook(memory, bytes, __builtin_return_address(0));
    return FIND_NEXT(munmap) ? next_munmap(memory, bytes) : -1;
}

/* Comes after a call as well as before it, as the pages may be locked while it runs. */
static void tell_of_file_call(uintptr_t start, size_t bytes, bool fills, const void *caller)
{
    file_hook *hook = optrace_preload.on_file_call;
    if (!hook)
        return;
    int error = errno;
    hook(start, bytes, fills, caller);
    errno = error;
}

static void tell_of_parts(const struct iovec *parts, int count, const void *caller)
{
    for (int i = 0; optrace_preload.on_file_call && i < count; i++)
        tell_of_file_call((uintptr_t)parts[i].iov_base, parts[i].iov_len, false, caller);
}

ssize_t read(int file, void *memory, size_t bytes)
{
    tell_of_file_call((uintptr_t)memory, bytes, true, __builtin_return_address(0));
    ssize_t done = FIND_NEXT(read) ? next_read(file, memory, bytes) : -1;
    tell_of_file_call((uintptr_t)memory, bytes, true, __builtin_return_address(0));
    return done;
}

ssize_t write(int file, const void *memory, size_t bytes)
{
    tell_of_file_call((uintptr_t)memory, bytes, false, __builtin_return_address(0));
    ssize_t done = FIND_NEXT(write) ? next_write(file, memory, bytes) : -1;
    tell_of_file_call((uintptr_t)memory, bytes, false, __builtin_return_address(0));
    return done;
}

ssize_t writev(int file, const struct iovec *parts, int count)
{
    tell_of_parts(parts, count, __builtin_return_address(0));
    ssize_t done = FIND_NEXT(writev) ? next_writev(file, parts, count) : -1;
    tell_of_parts(parts, count, __builtin_return_address(0));
    return done;
}

size_t fread(void *memory, size_t size, size_t count, FILE *file)
{
    tell_of_file_call((uintptr_t)memory, size * count, true, __builtin_return_address(0));
    size_t done = FIND_NEXT(fread) ? next_fread(memory, size, count, file) : 0;
    tell_of_file_call((uintptr_t)memory, size * count, true, __builtin_return_address(0));
    return done;
}

size_t fwrite(const void *memory, size_t size, size_t count, FILE *file)
{
    tell_of_file_call((uintptr_t)memory, size * count, false, __builtin_return_address(0));
    size_t done = FIND_NEXT(fwrite) ? next_fwrite(memory, size, count, file) : 0;
    tell_of_file_call((uintptr_t)memory, size * count, false, __builtin_return_address(0));
    return done;
}

int pthread_create(pthread_t *made, const pthread_attr_t *attributes, void *(*function)(void *),
                   void *argument)
{
    pause_hook *hook = optrace_preload.around_new_thread;
    if (hook)
        hook(true);
    int error = FIND_NEXT(pthread_create)
                    ? next_pthread_create(made, attributes, function, argument)
                    : EAGAIN;
    if (hook)
        hook(false);
    return error;
}

int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    action_setter *hook = optrace_preload.set_action;
    return (hook ? hook : set_real_action)(number, action, old);
}

static sighandler_t set_handler(int number, sighandler_t handler, unsigned flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = (int)flags}, old;
    return sigaction(number, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
}

sighandler_t signal(int number, sighandler_t handler)
{
    if (optrace_preload.set_action)
        return set_handler(number, handler, SA_RESTART);
    return FIND_NEXT(signal) ? next_signal(number, handler) : SIG_ERR;
}

/* What `signal` means in strict ISO C. */
sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    if (optrace_preload.set_action)
        return set_handler(number, handler, SA_RESETHAND | SA_NODEFER);
    return FIND_NEXT(__sysv_signal) ? next___sysv_signal(number, handler) : SIG_ERR;
}

/* AddressSanitizer otherwise refuses to run behind a preloaded library. */
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier,cert-dcl*)
 */
