/* Scenarios in which the host itself races with a command, and right programs that live beside the
 * pages which the layer guards. */
#include "rig.h"

#include <CL/cl_icd.h>

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { LARGE = 1 << 20 };

#define EXPECT(condition) must(!(condition), #condition)

static void finish_if(bool right)
{
    if (right)
        MUST(clFinish(first));
}

static char load(const char *address)
{
    return *(const volatile char *)address;
}

static void upload(cl_command_queue queue, cl_mem to, const void *source, size_t bytes)
{
    MUST(clEnqueueWriteBuffer(queue, to, CL_FALSE, 0, bytes, source, ALONE));
    MUST(clFlush(queue));
}

static void download(void *target, size_t bytes)
{
    cl_mem sevens = clCreateBuffer(context, 0, bytes, NULL, NULL);
    MUST(clEnqueueFillBuffer(first, sevens, "\7", 1, 0, bytes, ALONE));
    MUST(clEnqueueReadBuffer(first, sevens, CL_FALSE, 0, bytes, target, ALONE));
    MUST(clFlush(first));
}

/* The driver's own function does not pass through the layer, so the host has seen nothing. */
static void finish_unseen(void)
{
    MUST((*(cl_icd_dispatch **)first)->clFinish(first));
}

static void changed_source(bool right)
{
    upload(first, buffer, host[0], HALF);
    host[0][right ? HALF : HALF - 1] = 1;
}

static void changed_rectangle(bool right)
{
    const size_t corner[3] = {0}, tile[3] = {8, 4, 2};
    MUST(clEnqueueWriteBufferRect(first, buffer, CL_FALSE, corner, corner, tile, 0, 0, 64, 512,
                                  host[0], ALONE));
    host[0][512 + 3 * 64 + (right ? 8 : 7)] = 1;
}

static void source_of_two_queues(bool right)
{
    upload(first, buffer, host[0], BYTES);
    upload(second, new_buffer(0), host[0], BYTES);
    MUST(clFinish(second));
    finish_if(right);
    host[0][0] = 1;
}

static void source_changed_and_restored(bool right)
{
    for (int i = 0; i < 3; i++) {
        host[0][0] = (char)(i % 2);
        upload(first, buffer, host[0], BYTES);
        finish_if(right);
    }
}

/* The queue's order keeps these apart, though the array changes while the uploads are pending. */
static void source_filled_by_commands(bool right)
{
    cl_event gate = clCreateUserEvent(context, NULL);
    MUST(clEnqueueWriteBuffer(first, buffer, CL_FALSE, 0, BYTES, host[0], 1, &gate, NULL));
    host[0][0] = (char)!right;
    download(host[0], BYTES);
    upload(first, buffer, host[0], BYTES);
    MUST(clSetUserEventStatus(gate, CL_COMPLETE));
}

static __attribute__((noinline)) void upload_local(bool right)
{
    char far_below[1 << 16];
    memset(far_below, 1, sizeof far_below);
    upload(first, buffer, far_below, 64);
    finish_unseen();
    finish_if(right);
}

static void dead_frame(bool right)
{
    upload_local(right);
}

/* Freeing changes nothing in the middle of a block. */
static void freed_source(bool right)
{
    need(right || !IS_SANITIZED);
    char *block = calloc(4, BYTES);
    upload(first, buffer, block + BYTES, BYTES);
    finish_unseen();
    finish_if(right);
    free(block);
}

static void unmapped_source(bool right)
{
    char *pages = mmap(NULL, BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    upload(first, buffer, pages, BYTES);
    finish_unseen();
    finish_if(right);
    munmap(pages, BYTES);
}

static void early_use(bool right)
{
    need_protection_keys();
    download(host[0] + 100, 8);
    load(host[0] + 99);
    load(host[0] + (right ? 108 : 107));
}

static void early_store(bool right)
{
    need_protection_keys();
    download(host[0] + 100, 8);
    *(volatile char *)(host[0] + (right ? 99 : 100)) = 1;
}

static void early_use_of_local(bool right)
{
    need_protection_keys();
    volatile int neighbour = 0;
    char result = 0;
    download(&result, 1);
    for (int i = 0; i < 100; i++)
        neighbour += i;
    finish_if(right);
    char seen = load(&result);
    MUST(clFinish(first));
    EXPECT(neighbour == 4950 && result == 7 && (!right || seen == 7));
}

static void early_copy(bool right)
{
    need_protection_keys();
    static volatile size_t bytes = 40;
    download(host[0] + 100, 8);
    memcpy(host[1], host[0] + (right ? 108 : 100), bytes);
}

/* The C library reads past the end of the string, into the target. */
static void string_beside_target(bool right)
{
    need_protection_keys();
    static volatile size_t length = 200;
    memset(host[0], 'x', length);
    download(host[0] + length + 1, 512);
    for (size_t start = 0; start < length; start += 25)
        EXPECT(strlen(host[0] + start) == length - start && !strchr(host[0] + start, 'y'));
    if (!right)
        load(host[0] + length + 1);
}

static void system_calls(bool right)
{
    need_protection_keys();
    int ends[2];
    EXPECT(pipe(ends) == 0);
    strcpy(host[0], "abc");
    download(host[0] + 8, 8);
    EXPECT(write(ends[1], host[0], 4) == 4 && read(ends[0], host[0] + 16, 4) == 4);
    EXPECT(strcmp(host[0] + 16, "abc") == 0 && write(ends[1], host[0], right ? 8 : 9) > 0);
}

static void *read_beside(void *descriptor)
{
    EXPECT(read(*(int *)descriptor, host[0] + 16, 4) == 4);
    return NULL;
}

static void neighbour_thread(bool right)
{
    need_protection_keys();
    int ends[2];
    pthread_t thread;
    EXPECT(pipe(ends) == 0);
    EXPECT(pthread_create(&thread, NULL, read_beside, &ends[0]) == 0);
    download(host[0] + 8, 8);
    EXPECT(write(ends[1], "abc", 4) == 4);
    pthread_join(thread, NULL);
    EXPECT(strcmp(host[0] + 16, "abc") == 0);
    load(host[0] + (right ? 7 : 8));
}

static bool was_waited_for;

/* The driver may call the layer back, to lock the pages, just after it has finished. */
static void wait_for_lock(const char *page)
{
    int ends[2];
    EXPECT(pipe(ends) == 0);
    for (int tries = 0;
         !was_waited_for && tries < 200 && syscall(SYS_write, ends[1], page, 1L) == 1; tries++)
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
}

static void *use_middle(void *target)
{
    char *middle = (char *)target + LARGE / 2;
    wait_for_lock(middle);
    load(middle);
    return NULL;
}

static void *save(void *target)
{
    FILE *file = tmpfile();
    wait_for_lock((char *)target + LARGE / 2);
    EXPECT(file && fwrite(target, 1, LARGE, file) == LARGE && fclose(file) == 0);
    return NULL;
}

static void give_target_to_thread(bool right, void *(*function)(void *))
{
    static char target[LARGE];
    pthread_t thread;
    download(target, LARGE);
    finish_unseen();
    was_waited_for = right;
    finish_if(right);
    EXPECT(pthread_create(&thread, NULL, function, target) == 0);
    pthread_join(thread, NULL);
}

static void early_use_by_thread(bool right)
{
    give_target_to_thread(right, use_middle);
}

static void early_save_by_thread(bool right)
{
    give_target_to_thread(right, save);
}

static int slow_pipe[2];

static void *save_slowly(void *target)
{
    ssize_t done = write(slow_pipe[1], target, LARGE);
    EXPECT(close(slow_pipe[1]) == 0 && done > 0);
    return NULL;
}

static void *probe_middle(void *target)
{
    wait_for_lock((char *)target + LARGE / 2);
    return NULL;
}

/* The download finishes while the thread's write waits for room in a pipe. */
static void download_during_save(bool right)
{
    static char target[LARGE];
    pthread_t thread, prober;
    cl_event gate = clCreateUserEvent(context, NULL);
    MUST(clEnqueueMarkerWithWaitList(first, 1, &gate, NULL));
    download(target, LARGE);
    EXPECT(pipe(slow_pipe) == 0);
    EXPECT(pthread_create(&thread, NULL, save_slowly, target) == 0);
    while (read(slow_pipe[0], host[0], BYTES) > 0 && right)
        ;
    MUST(clSetUserEventStatus(gate, CL_COMPLETE));
    finish_unseen();
    EXPECT(pthread_create(&prober, NULL, probe_middle, target) == 0);
    pthread_join(prober, NULL);
    while (read(slow_pipe[0], host[0], BYTES) > 0)
        ;
    pthread_join(thread, NULL);
}

static void *do_nothing(void *unused)
{
    return unused;
}

static void early_use_after_new_thread(bool right)
{
    need_protection_keys();
    pthread_t thread;
    download(host[0] + 8, 8);
    EXPECT(pthread_create(&thread, NULL, do_nothing, NULL) == 0);
    pthread_join(thread, NULL);
    load(host[0] + (right ? 7 : 8));
}

static void *finish_for_other(void *has_finished)
{
    MUST(clFinish(first));
    *(atomic_bool *)has_finished = true;
    return NULL;
}

/* Another thread takes the guard off a page while this one keeps faulting on it. */
static void finished_by_thread(bool right)
{
    need_protection_keys();
    for (int round = 0; round < 100; round++) {
        atomic_bool has_finished = false;
        pthread_t thread;
        MUST(clEnqueueReadBuffer(first, buffer, CL_FALSE, 0, 8, host[0] + 8, ALONE));
        load(host[0] + (right ? 7 : 8));
        EXPECT(pthread_create(&thread, NULL, finish_for_other, &has_finished) == 0);
        while (!has_finished)
            load(host[0]);
        pthread_join(thread, NULL);
    }
}

static void count_signal(int number)
{
    (void)number;
    *(volatile char *)host[0] = (char)(load(host[0]) + (getpid() > 0 && load(host[0]) < 100));
}

/* The handler blocks every signal, and uses a guarded page and a system call. */
static void timer_signals(bool right)
{
    need_protection_keys();
    struct sigaction action = {.sa_handler = count_signal, .sa_flags = SA_RESTART}, old;
    sigfillset(&action.sa_mask);
    char result = 0;
    EXPECT(sigaction(SIGALRM, &action, NULL) == 0);
    download(host[0] + 8, 8);
    download(&result, 1);
    EXPECT(sigaction(SIGALRM, NULL, &old) == 0 && old.sa_handler == count_signal);
    for (int i = 0; i < 5; i++)
        EXPECT(raise(SIGALRM) == 0);
    EXPECT(load(host[0]) == 5);
    load(host[0] + (right ? 7 : 8));
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    while (load(host[0]) < 50)
        ;
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    MUST(clFinish(first));
}

static char *own_page;
static sigjmp_buf escape;

static void open_own_page(int number, siginfo_t *info, void *context_of_signal)
{
    (void)number, (void)context_of_signal;
    EXPECT(info->si_addr == own_page);
    mprotect(own_page, BYTES, PROT_READ);
}

static void jump_out(int number)
{
    siglongjmp(escape, number);
}

static void own_fault_handlers(bool right)
{
    need_protection_keys();
    own_page = mmap(NULL, BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    download(host[0] + 8, 8);
    EXPECT(sigaction(SIGSEGV,
                     &(struct sigaction){.sa_sigaction = open_own_page, .sa_flags = SA_SIGINFO},
                     NULL) == 0);
    EXPECT(load(host[0]) == 0 && load(own_page) == 0);
    load(host[0] + (right ? 7 : 8));
    signal(SIGSEGV, jump_out);
    if (sigsetjmp(escape, 1) == 0) {
        *(volatile char *)own_page = 1;
        EXPECT(false);
    }
    signal(SIGSEGV, SIG_DFL);
}

static void free_beside_target(bool right)
{
    need_protection_keys();
    char result = 0, *blocks[64];
    for (int i = 0; i < 64; i++)
        blocks[i] = calloc(1, 24);
    download(blocks[32], 24);
    download(&result, 1);
    for (int i = 28; i < 32; i++)
        free(blocks[i]);
    load(right ? blocks[33] : blocks[32]);
    MUST(clFinish(first));
    for (int i = 0; i < 64; i++)
        if (i < 28 || i >= 32)
            free(blocks[i]);
}

static void child_processes(bool right)
{
    need_protection_keys();
    download(host[0] + 8, 8);
    load(host[0] + (right ? 7 : 8));
    int status = 0;
    pid_t child = fork();
    if (child == 0)
        _exit(load(host[0] + 9) == 1);
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

static void early_use_of_map(bool right)
{
    need_protection_keys();
    char *mapped = clEnqueueMapBuffer(first, buffer, CL_FALSE, CL_MAP_READ, 0, BYTES, ALONE, NULL);
    finish_if(right);
    load(mapped + HALF);
    MUST(clEnqueueUnmapMemObject(first, buffer, mapped, ALONE));
}

static void still_mapped(bool right)
{
    void *mapped = clEnqueueMapBuffer(first, buffer, CL_TRUE, CL_MAP_READ, 0, HALF, ALONE, NULL);
    MUST(clEnqueueReadBuffer(first, buffer, CL_TRUE, 0, BYTES, host[0], ALONE));
    MUST(clEnqueueFillBuffer(first, buffer, "x", 1, HALF - !right, 8, ALONE));
    MUST(clEnqueueUnmapMemObject(first, buffer, mapped, ALONE));
    produce(first);
}

static void staging(bool right)
{
    cl_mem pinned = new_buffer(CL_MEM_ALLOC_HOST_PTR);
    char *mapped = clEnqueueMapBuffer(first, pinned, CL_TRUE, CL_MAP_WRITE, 0, BYTES, ALONE, NULL);
    for (int round = 1; round <= 3; round++) {
        memset(mapped, round, BYTES);
        upload(first, buffer, mapped, BYTES);
        MUST(clEnqueueReadBuffer(first, buffer, CL_FALSE, 0, BYTES, mapped, ALONE));
        MUST(clFinish(first));
    }
    if (!right)
        MUST(clEnqueueCopyBuffer(first, pinned, buffer, 0, 0, BYTES, ALONE));
}

static void unmap_during_upload(bool right)
{
    cl_mem pinned = new_buffer(CL_MEM_ALLOC_HOST_PTR);
    char *mapped = clEnqueueMapBuffer(first, pinned, CL_TRUE, CL_MAP_WRITE, 0, BYTES, ALONE, NULL);
    upload(first, buffer, mapped, BYTES);
    finish_unseen();
    MUST(clEnqueueUnmapMemObject(right ? first : second, pinned, mapped, ALONE));
}

static cl_mem buffer_on(char *array, size_t bytes)
{
    return clCreateBuffer(context, CL_MEM_USE_HOST_PTR, bytes, array, NULL);
}

static void buffers_on_one_array(bool right)
{
    MUST(clEnqueueFillBuffer(first, buffer_on(host[0], HALF + !right), "x", 1, 0, HALF + !right,
                             ALONE));
    MUST(clEnqueueFillBuffer(second, buffer_on(host[0] + HALF, HALF), "y", 1, 0, HALF, ALONE));
}

static void upload_from_array(bool right)
{
    MUST(clEnqueueFillBuffer(first, buffer_on(host[0], BYTES), "x", 1, 0, HALF, ALONE));
    upload(second, buffer, host[0] + HALF - !right, HALF);
}

static void changed_array(bool right)
{
    MUST(clEnqueueCopyBuffer(first, buffer_on(host[0], BYTES), buffer, 0, 0, HALF, ALONE));
    host[0][HALF - !right] = 1;
}

static void early_use_of_array(bool right)
{
    need_protection_keys();
    MUST(clEnqueueFillBuffer(first, buffer_on(host[0], BYTES), "x", 1, 0, HALF, ALONE));
    load(host[0] + HALF - !right);
}

/* A user event hands the slot back for the next download. */
static void gated_downloads(bool right)
{
    need_protection_keys();
    cl_event filled = NULL, emptied = clCreateUserEvent(context, NULL);
    MUST(clEnqueueReadBuffer(first, buffer, CL_FALSE, 0, BYTES, host[0], 0, NULL, &filled));
    MUST(clEnqueueReadBuffer(first, buffer, CL_FALSE, 0, BYTES, host[0], 1, &emptied, NULL));
    MUST(clWaitForEvents(1, &filled));
    load(host[0]);
    MUST(clSetUserEventStatus(emptied, CL_COMPLETE));
    finish_if(right);
    load(host[0]);
}

static void gated_array(bool right)
{
    cl_event gate = clCreateUserEvent(context, NULL);
    MUST(clEnqueueMarkerWithWaitList(first, 1, &gate, NULL));
    MUST(clEnqueueCopyBuffer(first, buffer_on(host[0], BYTES), buffer_on(host[1], BYTES), 0, 0,
                             HALF, ALONE));
    host[0][0] = (char)(load(host[1]) + 1);
    MUST(clSetUserEventStatus(gate, CL_COMPLETE));
    host[0][HALF - !right] = 1;
}

static void input_to_target(bool right)
{
    need_protection_keys();
    int ends[2];
    EXPECT(pipe(ends) == 0 && write(ends[1], "abcd", 4) == 4);
    download(host[0] + 8, 8);
    EXPECT(getuid() == geteuid() && rename("missing", "gone") != 0);
    EXPECT(read(ends[0], host[0] + (right ? 4 : 5), 4) == 4);
}

static void gathered_output(bool right)
{
    need_protection_keys();
    int ends[2];
    const struct iovec parts[] = {{host[0], 8}, {host[0] + (right ? 16 : 15), 8}};
    EXPECT(pipe(ends) == 0);
    download(host[0] + 8, 8);
    EXPECT(writev(ends[1], parts, 2) == 16);
}

static void target_as_pattern(bool right)
{
    need_protection_keys();
    download(host[0] + 8, 8);
    MUST(clEnqueueFillBuffer(first, buffer, host[0] + (right ? 4 : 8), 4, 0, BYTES, ALONE));
}

/* The count is the same before and after it is downloaded. */
static void target_as_grid(bool right)
{
    need_protection_keys();
    static size_t items = 8;
    cl_kernel kernel = new_kernel("strict");
    MUST(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer));
    MUST(clSetKernelArg(kernel, 1, sizeof(cl_mem), &buffer));
    MUST(clEnqueueWriteBuffer(first, buffer, CL_TRUE, 0, sizeof items, &items, ALONE));
    MUST(clEnqueueReadBuffer(first, buffer, right, 0, sizeof items, &items, ALONE));
    MUST(clEnqueueNDRangeKernel(first, kernel, 1, NULL, &items, NULL, ALONE));
}

static void early_use_of_svm_map(bool right)
{
    need_protection_keys();
    char *memory = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0);
    if (!memory)
        exit(EXIT_SKIP);
    MUST(clEnqueueSVMMap(first, right, CL_MAP_WRITE, memory, BYTES, ALONE));
    load(memory + HALF);
    MUST(clEnqueueSVMUnmap(first, memory, ALONE));
}

static void early_use_of_image_map(bool right)
{
    need_protection_keys();
    const size_t corner[3] = {4, 4}, tile[3] = {8, 8, 1};
    size_t pitch = 0;
    cl_mem image = clCreateImage2D(context, 0, &(cl_image_format){CL_RGBA, CL_UNSIGNED_INT8}, 32,
                                   32, 0, NULL, NULL);
    need(image != NULL);
    char *mapped = clEnqueueMapImage(first, image, right, CL_MAP_READ, corner, tile, &pitch, NULL,
                                     ALONE, NULL);
    load(mapped + 31);
    MUST(clEnqueueUnmapMemObject(first, image, mapped, ALONE));
}

static void freed_svm(bool right)
{
    char *memory = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0);
    need(memory != NULL);
    MUST(clEnqueueSVMMemFill(first, memory, "x", 1, BYTES, ALONE));
    finish_if(right);
    MUST(clEnqueueSVMMap(first, CL_FALSE, CL_MAP_READ, memory, BYTES, ALONE));
    MUST(clEnqueueSVMUnmap(first, memory, ALONE));
    finish_unseen();
    clSVMFree(context, memory);
}

static void two_maps_for_reading(bool right)
{
    need_protection_keys();
    char *all = clEnqueueMapBuffer(second, buffer, CL_FALSE, CL_MAP_READ, 0, HALF, ALONE, NULL);
    char *part =
        clEnqueueMapBuffer(first, buffer, CL_TRUE, CL_MAP_READ, right ? 0 : HALF, 8, ALONE, NULL);
    load(right ? part : all);
}

const struct scenario host_scenarios[] = {
    RACE(changed_source),
    RACE(changed_rectangle),
    RACE(source_of_two_queues),
    RACE(source_changed_and_restored),
    RACE(source_filled_by_commands),
    RACE(dead_frame),
    RACE(freed_source),
    RACE(unmapped_source),
    RACE(early_use),
    RACE(early_store),
    RACE(early_use_of_local),
    RACE(early_copy),
    RACE(string_beside_target),
    RACE(system_calls),
    RACE(neighbour_thread),
    RACE(early_use_by_thread),
    RACE(early_save_by_thread),
    RACE(early_use_after_new_thread),
    RACE(download_during_save),
    RACE(finished_by_thread),
    RACE(timer_signals),
    RACE(own_fault_handlers),
    RACE(free_beside_target),
    RACE(child_processes),
    RACE(early_use_of_map),
    RACE(still_mapped),
    RACE(staging),
    RACE(unmap_during_upload),
    RACE(buffers_on_one_array),
    RACE(upload_from_array),
    RACE(changed_array),
    RACE(early_use_of_array),
    RACE(gated_downloads),
    RACE(gated_array),
    RACE(input_to_target),
    RACE(gathered_output),
    RACE(target_as_pattern),
    RACE(target_as_grid),
    RACE(early_use_of_svm_map),
    RACE(early_use_of_image_map),
    RACE(freed_svm),
    RACE(two_maps_for_reading),
    {0},
};
