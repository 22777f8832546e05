#include "runtime/disk_cache.h"

#include "core/diagnostic.h"
#include "core/hash_table.h"
#include "core/output_file.h"
#include "core/settings.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MOST_BYTES (INT64_C(512) << 20)
#define SUFFIX ".kernel"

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

/* Null if there is none. */
static const char *folder(void)
{
    static char path[PATH_MAX - 128];
    static enum { UNKNOWN, USABLE, UNUSABLE } state;
    if (ot_settings()->cache_dir && strcmp(ot_settings()->cache_dir, "off") == 0)
        return NULL;
    if (state == UNKNOWN) {
        const char *own = ot_settings()->cache_dir, *xdg = getenv("XDG_CACHE_HOME"),
                   *home = getenv("HOME");
        int length = -1;
        if (own)
            length = snprintf(path, sizeof path, "%s", own);
        else if (xdg && *xdg == '/')
            length = snprintf(path, sizeof path, "%s/optrace", xdg);
        else if (home && *home)
            length = snprintf(path, sizeof path, "%s/.cache/optrace", home);
        state =
            length > 0 && (size_t)length < sizeof path && make_folders(path) ? USABLE : UNUSABLE;
        if (own && state == UNUSABLE)
            ot_warn("OPTRACE_CACHE_DIR is '%.200s', which cannot be made; kernels will not be kept",
                    own);
    }
    return state == USABLE ? path : NULL;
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

static uint64_t checksum(const char *fingerprint, const struct header *entry, size_t bytes)
{
    return XXH3_64bits_withSeed(&entry->name_count, bytes - sizeof entry->checksum,
                                device_hash(fingerprint));
}

/* An entry is code that this process will run, so another user's is not trusted. */
static struct header *read_entry(const char *path, size_t *bytes)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return NULL;
    struct stat status;
    struct header *entry = NULL;
    if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
        status.st_size > (off_t)sizeof *entry && status.st_size < MOST_BYTES) {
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

/* Gives the size of the entries, after removing those last used before a time. */
static int64_t remove_entries_before(time_t limit)
{
    DIR *directory = opendir(folder());
    int64_t bytes = 0;
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        struct stat status;
        if (strspn(entry->d_name, "0123456789abcdef") != 16 || !strstr(entry->d_name, SUFFIX) ||
            fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        if (status.st_mtime < limit)
            unlinkat(dirfd(directory), entry->d_name, 0);
        else if (status.st_nlink)
            bytes += status.st_size / (int64_t)status.st_nlink;
    }
    if (directory)
        closedir(directory);
    return bytes;
}

static void trim(size_t added)
{
    static int64_t until_next_look;
    until_next_look -= (int64_t)added;
    if (until_next_look > 0)
        return;
    until_next_look = MOST_BYTES / 16;
    time_t limit = 0;
    for (time_t age = 1 << 24; remove_entries_before(limit) > MOST_BYTES - until_next_look && age;
         age /= 2)
        limit = time(NULL) - age;
}

void ot_disk_cache_save(const char *fingerprint, const struct cached_program *program)
{
    size_t name_bytes = program->name_count * sizeof *program->names;
    size_t bytes = sizeof(struct header) + name_bytes + program->binary_bytes;
    struct header *entry = folder() ? ot_try_alloc(bytes) : NULL;
    if (!entry)
        return;
    entry->name_count = program->name_count;
    memcpy(entry + 1, program->names, name_bytes);
    memcpy((char *)(entry + 1) + name_bytes, program->binary, program->binary_bytes);
    entry->checksum = checksum(fingerprint, entry, bytes);
    trim(bytes);
    struct path first = entry_path(fingerprint, program->names[0].string);
    bool ok = ot_write_file(first.string, entry, bytes, S_IRUSR | S_IWUSR);
    for (uint32_t i = 1; ok && i < program->name_count; i++) {
        struct path other = entry_path(fingerprint, program->names[i].string);
        unlink(other.string);
        /* Without hard links, a program is still found by the kernel that is asked for first. */
        ok = link(first.string, other.string) == 0;
    }
    ot_free(entry);
}
