#include "core/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static bool write_and_close(int file, const char *data, size_t bytes)
{
    while (bytes) {
        ssize_t written = write(file, data, bytes);
        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0) {
            int cause = errno;
            close(file);
            errno = cause;
            return false;
        }
        data += written;
        bytes -= (size_t)written;
    }
    return close(file) == 0;
}

bool ot_write_file(const char *path, const void *data, size_t bytes, mode_t mode)
{
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
        return file >= 0 && write_and_close(file, data, bytes);
    }
    static atomic_uint count;
    char temporary[PATH_MAX];
    int file;
    do {
        int length = snprintf(temporary, sizeof temporary, "%s.%ld-%u.tmp", path, (long)getpid(),
                              atomic_fetch_add(&count, 1));
        errno = ENAMETOOLONG;
        file = (size_t)length < sizeof temporary
                   ? open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)
                   : -1;
    } while (file < 0 && errno == EEXIST);
    if (file < 0)
        return false;
    if (write_and_close(file, data, bytes) && rename(temporary, path) == 0)
        return true;
    int cause = errno;
    unlink(temporary);
    errno = cause;
    return false;
}
