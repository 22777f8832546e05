#include "faults/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROOM = 100, NOBODY = 65534 };

/* The linker sends the library's calls here. */
ssize_t faulty_write(int file, const void *data, size_t bytes) __asm__("__wrap_write");
ssize_t real_write(int file, const void *data, size_t bytes) __asm__("__real_write");
int faulty_open(const char *path, int flags, mode_t mode) __asm__("__wrap_open");
int real_open(const char *path, int flags, ...) __asm__("__real_open");

static enum disk_fault current;
static bool has_unnamed_files = true;

ssize_t faulty_write(int file, const void *data, size_t bytes)
{
    off_t room = ROOM - lseek(file, 0, SEEK_CUR);
    if (current != DISK_FILLS_UP && current != DISK_WRITER_IS_KILLED)
        return real_write(file, data, bytes);
    if (room > 0)
        return real_write(file, data, bytes < (size_t)room ? bytes : (size_t)room);
    if (current == DISK_WRITER_IS_KILLED)
        raise(SIGKILL);
    errno = ENOSPC;
    return -1;
}

int faulty_open(const char *path, int flags, mode_t mode)
{
    errno = EOPNOTSUPP;
    return has_unnamed_files || (flags & O_TMPFILE) != O_TMPFILE ? real_open(path, flags, mode)
                                                                 : -1;
}

void forbid_unnamed_files(bool are_forbidden)
{
    has_unnamed_files = !are_forbidden;
}

static bool bring_about(enum disk_fault fault, const char *folder)
{
    current = fault;
    if (fault == DISK_LIMITS_SIZE)
        return setrlimit(RLIMIT_FSIZE, &(struct rlimit){ROOM, ROOM}) == 0;
    /* Permissions do not bind root. */
    return fault != DISK_IS_READ_ONLY ||
           (chmod(folder, 0555) == 0 && (geteuid() != 0 || seteuid(NOBODY) == 0));
}

bool survives(enum disk_fault fault, const char *folder, bool (*body)(void))
{
    pid_t child = fork();
    if (child == 0)
        _exit(!(bring_about(fault, folder) && body()));
    int status = -1;
    if (child < 0 || waitpid(child, &status, 0) != child ||
        (fault == DISK_IS_READ_ONLY && chmod(folder, 0700) != 0))
        return false;
    return fault == DISK_WRITER_IS_KILLED ? WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL
                                          : status == 0;
}

int count_files(const char *folder)
{
    DIR *directory = opendir(folder);
    if (!directory)
        return -1;
    int count = -2; /* the folder itself, and its parent */
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}
