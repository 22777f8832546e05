#include "cache/disk_cache.h"

#include "core/diagnostic.h"
#include "core/hash_table.h"
#include "core/output_file.h"
#include "core/settings.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define SUFFIX ".kernel"

/* A process measures the folder again each time that it has added this much. */
#define STEP_BYTES (DISK_CACHE_MAX_BYTES / 16)
#define LARGEST_ENTRY (DISK_CACHE_MAX_BYTES / 2)

/* The names and the binary follow. The checksum covers all that comes after it, and the device. */
struct header {
    uint64_t checksum;
    uint64_t name_count;
};

struct path {
    char string[PATH_MAX];
};

static bool make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    return mkdir(path, S_IRWXU) == 0 || errno == EEXIST;
}

/* Absolute, since the program may change its folder. Empty if there is none. */
static char folder_path[PATH_MAX - 128];

static void find_folder(void)
{
    const char *own = ot_settings()->cache_dir, *xdg = getenv("XDG_CACHE_HOME"),
               *home = getenv("HOME");
    if (own && strcmp(own, "off") == 0)
        return;
    char path[PATH_MAX], absolute[PATH_MAX];
    int length = -1;
    if (own)
        length = snprintf(path, sizeof path, "%s", own);
    else if (xdg && *xdg == '/')
        length = snprintf(path, sizeof path, "%s/optrace", xdg);
    else if (home && *home)
        length = snprintf(path, sizeof path, "%s/.cache/optrace", home);
    if (length > 0 && (size_t)length < sizeof path && make_folders(path) &&
        realpath(path, absolute) && strlen(absolute) < sizeof folder_path)
        memcpy(folder_path, absolute, strlen(absolute) + 1);
    else if (own)
        ot_warn("OPTRACE_CACHE_DIR is '%.200s', which cannot be made; kernels will not be kept",
                own);
}

/* Null if there is none. */
static const char *folder(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_folder);
    return *folder_path ? folder_path : NULL;
}

bool ot_disk_cache_is_usable(void)
{
    return folder() && access(folder(), W_OK) == 0;
}

static uint64_t device_hash(const char *fingerprint)
{
    return XXH3_64bits(fingerprint, strlen(fingerprint));
}

static struct path entry_path(const char *fingerprint, const char *kernel)
{
    struct path path;
    snprintf(path.string, sizeof path.string, "%s/%016" PRIx64 "-%.*s" SUFFIX, folder(),
             device_hash(fingerprint), KERNEL_NAME_BYTES, kernel);
    return path;
}

/* Each kernel has a byte of one file. The wait is bounded, since the holder may be stopped. */
int ot_disk_cache_lock(const char *fingerprint, const char *kernel)
{
    enum { NAP_NANOSECONDS = 10000000, MAX_NAPS = 6000 };
    if (!folder())
        return -1;
    struct path path;
    snprintf(path.string, sizeof path.string, "%s/.optrace-builds.lock", folder());
    int file = open(path.string, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
    uint64_t hash = XXH3_64bits_withSeed(kernel, strlen(kernel), device_hash(fingerprint));
    struct flock byte = {.l_type = F_WRLCK, .l_start = (off_t)(hash % INT32_MAX), .l_len = 1};
    for (int naps = 0; file >= 0 && naps < MAX_NAPS; naps++) {
        if (fcntl(file, F_OFD_SETLK, &byte) == 0 || errno != EAGAIN)
            break;
        nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    }
    return file;
}

/* Closing is not enough, since a child that was forked meanwhile has the file open too. */
void ot_disk_cache_unlock(int lock)
{
    if (lock < 0)
        return;
    fcntl(lock, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    close(lock);
}

static uint64_t checksum(const char *fingerprint, const struct header *entry, size_t bytes)
{
    return XXH3_64bits_withSeed(&entry->name_count, bytes - sizeof entry->checksum,
                                device_hash(fingerprint));
}

/* An entry is code that this process will run, so none is trusted that another user could write. */
static struct header *read_entry(const char *path, size_t *bytes)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (file < 0)
        return NULL;
    struct stat status;
    struct header *entry = NULL;
    if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
        !(status.st_mode & (S_IWGRP | S_IWOTH)) && status.st_size > (off_t)sizeof *entry &&
        status.st_size <= LARGEST_ENTRY) {
        *bytes = (size_t)status.st_size;
        entry = ot_try_alloc(*bytes);
    }
    if (entry && read(file, entry, *bytes) != (ssize_t)*bytes) {
        ot_free(entry);
        entry = NULL;
    }
    if (entry)
        futimens(file, NULL); /* trimming removes what has gone unused for longest */
    close(file);
    return entry;
}

void *ot_disk_cache_load(const char *fingerprint, const char *kernel,
                         struct cached_program *program)
{
    size_t bytes = 0;
    struct header *entry =
        folder() ? read_entry(entry_path(fingerprint, kernel).string, &bytes) : NULL;
    if (!entry || entry->checksum != checksum(fingerprint, entry, bytes) ||
        entry->name_count > (bytes - sizeof *entry) / sizeof(struct kernel_name)) {
        ot_free(entry);
        return NULL;
    }
    program->names = (const struct kernel_name *)(entry + 1);
    program->name_count = (uint32_t)entry->name_count;
    program->binary = program->names + program->name_count;
    program->binary_bytes =
        bytes - sizeof *entry - program->name_count * sizeof(struct kernel_name);
    return entry;
}

/* The folder may hold other people's files too. */
static int is_ours(const struct dirent *file)
{
    return (strspn(file->d_name, "0123456789abcdef") == 16 && strstr(file->d_name, SUFFIX)) ||
           strncmp(file->d_name, TEMPORARY_PREFIX, strlen(TEMPORARY_PREFIX)) == 0;
}

struct stored_file {
    const char *name;
    int64_t bytes; /* its share, if it has several names */
    struct timespec used;
};

static int newest_first(const void *a, const void *b)
{
    struct timespec first = ((const struct stored_file *)a)->used,
                    second = ((const struct stored_file *)b)->used;
    if (first.tv_sec != second.tv_sec)
        return first.tv_sec < second.tv_sec ? 1 : -1;
    return (first.tv_nsec < second.tv_nsec) - (first.tv_nsec > second.tv_nsec);
}

static void keep_newest(int directory, struct dirent *const *listed, size_t count, int64_t room)
{
    struct stored_file *files = ot_try_alloc(count * sizeof *files);
    if (!files)
        return;
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        struct stat status;
        if (fstatat(directory, listed[i]->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            status.st_nlink && status.st_uid == geteuid())
            files[found++] = (struct stored_file){
                listed[i]->d_name, status.st_size / (int64_t)status.st_nlink, status.st_mtim};
    }
    qsort(files, found, sizeof *files, newest_first);
    for (size_t i = 0; i < found; i++) {
        room -= files[i].bytes;
        if (room < 0)
            unlinkat(directory, files[i].name, 0);
    }
    ot_free(files);
}

static void make_room(int64_t bytes)
{
    static _Atomic int64_t until_next_look;
    if (atomic_fetch_sub(&until_next_look, bytes) > bytes)
        return;
    until_next_look = STEP_BYTES;
    struct dirent **listed = NULL;
    int directory = open(folder(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return;
    int count = scandir(folder(), &listed, is_ours, NULL);
    if (count > 0)
        keep_newest(directory, listed, (size_t)count, DISK_CACHE_MAX_BYTES - STEP_BYTES - bytes);
    while (count > 0)
        free(listed[--count]);
    free((void *)listed);
    close(directory);
}

void ot_disk_cache_save(const char *fingerprint, const struct cached_program *program)
{
    size_t name_bytes = program->name_count * sizeof *program->names;
    size_t bytes = sizeof(struct header) + name_bytes + program->binary_bytes;
    struct header *entry = folder() && bytes <= LARGEST_ENTRY ? ot_try_alloc(bytes) : NULL;
    if (!entry)
        return;
    entry->name_count = program->name_count;
    memcpy(entry + 1, program->names, name_bytes);
    memcpy((char *)(entry + 1) + name_bytes, program->binary, program->binary_bytes);
    entry->checksum = checksum(fingerprint, entry, bytes);
    make_room((int64_t)bytes);
    struct path first = entry_path(fingerprint, program->names[0].string);
    bool ok = ot_replace_file(first.string, entry, bytes, S_IRUSR | S_IWUSR);
    for (uint32_t i = 1; ok && i < program->name_count; i++) {
        struct path other = entry_path(fingerprint, program->names[i].string);
        unlink(other.string);
        /* Without hard links, a program is still found by the kernel that is asked for first. */
        ok = link(first.string, other.string) == 0 || errno == EEXIST;
    }
    ot_free(entry);
}
