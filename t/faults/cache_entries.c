/* The kernel cache on a bad disk, among strangers and at its size limit. It needs no device: the
 * binaries are made up. conformance/disk_cache.c has real ones. */
#include "cache/disk_cache.h"
#include "conformance/process.h"
#include "faults/disk.h"
#include "support/random.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { BINARY_BYTES = 300, PROCESSES = 8, ROUNDS = 300, STRANGER = 65534 };

static const struct kernel_name names[] = {{"first"}, {"second"}, {"third"}};
static const char driver[] = "driver 1.0";

/* A binary repeats one byte, so that a mixture of two would show. */
static void save(int first_name, int name_count, unsigned char byte)
{
    unsigned char binary[BINARY_BYTES];
    memset(binary, byte, sizeof binary);
    ot_disk_cache_save(driver, &(struct cached_program){names + first_name, (uint32_t)name_count,
                                                        binary, sizeof binary});
}

enum { MISSING = -1, MIXED = -2 };

static int load(const char *fingerprint, int name)
{
    struct cached_program program;
    void *entry = ot_disk_cache_load(fingerprint, names[name].string, &program);
    if (!entry)
        return MISSING;
    const unsigned char *binary = program.binary;
    bool is_whole =
        program.binary_bytes == BINARY_BYTES && memcmp(binary, binary + 1, BINARY_BYTES - 1) == 0;
    int byte = is_whole ? *binary : MIXED;
    ot_free(entry);
    return byte;
}

static const char *first_entry(void)
{
    static char path[PATH_MAX];
    glob_t found = {0};
    if (!*path && glob("cache/*-first.kernel", 0, NULL, &found) == 0)
        snprintf(path, sizeof path, "%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

static void test_damage(void)
{
    int file = open(first_entry(), O_RDWR | O_CLOEXEC), accepted = 0;
    off_t size = lseek(file, 0, SEEK_END);
    for (off_t at = 0; at < size; at++) {
        unsigned char byte = 0;
        accepted += pread(file, &byte, 1, at) != 1 ||
                    pwrite(file, &(unsigned char){byte ^ 1}, 1, at) != 1 ||
                    load(driver, 0) != MISSING || pwrite(file, &byte, 1, at) != 1;
    }
    tap_ok(size > BINARY_BYTES && !accepted && load(driver, 0) == 1,
           "a wrong bit in any byte is noticed");
    for (off_t length = size + 1; length >= 0; length--)
        accepted += ftruncate(file, length) != 0 || (length != size && load(driver, 0) != MISSING);
    tap_ok(!accepted, "so is every wrong length");
    close(file);
}

static bool saves_a_new_binary(void)
{
    save(0, 2, 9);
    return !optrace_error();
}

static void test_disk_faults(void)
{
    static const char *const fault_names[] = {[DISK_FILLS_UP] = "a full disk",
                                              [DISK_LIMITS_SIZE] = "a limit on size",
                                              [DISK_IS_READ_ONLY] = "a read-only folder",
                                              [DISK_WRITER_IS_KILLED] = "a kill while writing"};
    save(0, 2, 2);
    for (enum disk_fault fault = DISK_FILLS_UP; fault <= DISK_WRITER_IS_KILLED; fault++)
        tap_ok(survives(fault, "cache", saves_a_new_binary) && load(driver, 0) == 2 &&
                   load(driver, 1) == 2,
               "%s leaves the old entries, and sets no error", fault_names[fault]);
}

static bool has_permissions(const char *path, mode_t permissions)
{
    struct stat status;
    return stat(path, &status) == 0 && (status.st_mode & ACCESSPERMS) == permissions;
}

static void test_privacy(void)
{
    const char *entry = first_entry();
    tap_ok(has_permissions("cache", 0700) && has_permissions(entry, 0600),
           "only their user can read the folder and its entries");
    tap_ok(chmod(entry, 0666) == 0 && load(driver, 0) == MISSING,
           "an entry that others may write is not trusted");
    if (chmod(entry, 0644) == 0 && chown(entry, STRANGER, (gid_t)-1) == 0)
        tap_ok(load(driver, 0) == MISSING, "nor is another user's");
    else
        tap_skip("only root can give a file away");

    struct stat victim;
    bool is_set =
        close(creat("victim", 0600)) == 0 && unlink(entry) == 0 && symlink("../victim", entry) == 0;
    save(0, 1, 3);
    tap_ok(is_set && stat("victim", &victim) == 0 && victim.st_size == 0 && load(driver, 0) == 3,
           "a link in an entry's place is replaced, not followed");
    is_set = unlink(entry) == 0 && mkfifo(entry, 0600) == 0 && load(driver, 0) == MISSING;
    save(0, 1, 4);
    tap_ok(is_set && load(driver, 0) == 4, "so is a pipe, with no hang");
}

static bool saves_and_loads(uint64_t seed)
{
    for (int round = 0; round < ROUNDS; round++) {
        int first = (int)random_between(&seed, 0, LIST_LENGTH(names) - 1);
        save(first, LIST_LENGTH(names) - first, (unsigned char)random_bits(&seed));
        /* Other names are absent for a moment while they are linked anew. */
        if (load(driver, 0) < 0 || load(driver, first) == MIXED)
            return false;
    }
    return true;
}

static void test_processes(void)
{
    for (uint64_t seed = 0; seed < PROCESSES; seed++)
        if (fork() == 0)
            _exit(!saves_and_loads(seed));
    int fine = 0;
    for (int status; wait(&status) > 0;)
        fine += status == 0;
    tap_equal(fine, PROCESSES, "eight processes at once read only whole entries");
}

/* The files have holes, so they take no room. */
static bool make_file(const char *path, int64_t bytes, time_t used)
{
    int file = creat(path, 0600);
    return file >= 0 && ftruncate(file, bytes) == 0 &&
           futimens(file, (struct timespec[]){{used, 0}, {used, 0}}) == 0 && close(file) == 0;
}

static const char *old_entry(int number)
{
    static char path[64];
    snprintf(path, sizeof path, "cache/%016x-old.kernel", number);
    return path;
}

/* A process looks at the folder before its first save. Half of the times lie ahead, as they do
 * after the clock was set back. */
static bool trims_the_oldest(void)
{
    enum { COUNT = 20 };
    const int64_t each = DISK_CACHE_MAX_BYTES / 8;
    bool ok = mkdir("cache", 0700) == 0 && make_file("cache/notes.txt", each, 1) &&
              make_file("cache/.optrace-part-1-1", each, 1);
    for (int i = 0; i < COUNT; i++)
        ok = ok && make_file(old_entry(i), each, time(NULL) + 100 * (time_t)(i - COUNT / 2));
    save(0, 1, 5);
    for (int i = 0; i < COUNT; i++)
        ok = ok && (unlink(old_entry(i)) == 0) == (i >= COUNT - 7);
    return ok && load(driver, 0) == 5 && unlink("cache/notes.txt") == 0 &&
           count_files("cache") == 1 && unlink(first_entry()) == 0 && rmdir("cache") == 0;
}

int main(void)
{
    prepare_process();
    umask(0);
    if (chdir(scratch_folder()) != 0 || setenv("OPTRACE_CACHE_DIR", "cache", 1) != 0)
        return 1;
    tap_ok(survives(DISK_IS_FINE, "cache", trims_the_oldest),
           "past its size the cache drops its oldest files, and no one else's");
    save(0, 2, 1);
    tap_ok(load(driver, 0) == 1 && load(driver, 1) == 1 && load(driver, 2) == MISSING,
           "a program is found by the name of each of its kernels");
    tap_ok(load("driver 1.1", 0) == MISSING, "but not by a newer driver");
    test_damage();
    test_disk_faults();
    test_privacy();
    test_processes();
    return tap_done();
}
