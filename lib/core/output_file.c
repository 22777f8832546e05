#include "core/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_LINKS = 40, MAX_CLAIMS = 4 };

struct bytes {
    const void *data;
    size_t count;
};

struct contents {
    file_filler *filler;
    const void *argument;
    mode_t mode;
    bool is_exact_mode; /* the umask does not apply */
    bool is_durable;
};

/* Gives the bytes written. A size limit or a closed pipe must not kill the program. */
static size_t write_without_signals(int file, const char *data, size_t bytes)
{
    sigset_t fatal, outer;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGPIPE);
    sigaddset(&fatal, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &fatal, &outer);
    size_t done = 0;
    while (done < bytes) {
        ssize_t written = write(file, data + done, bytes - done);
        if (written < 0 && errno != EINTR)
            break;
        done += written < 0 ? 0 : (size_t)written;
    }
    int cause = errno;
    if (done < bytes && (cause == EPIPE || cause == EFBIG))
        sigtimedwait(&fatal, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &outer, NULL);
    errno = cause;
    return done;
}

bool ot_append(int file, const void *data, size_t bytes)
{
    size_t done = write_without_signals(file, data, bytes);
    if (done == bytes)
        return true;
    int cause = errno;
    off_t end = lseek(file, 0, SEEK_CUR);
    while (done && end >= 0 && ftruncate(file, end - (off_t)done) != 0 && errno == EINTR)
        continue;
    errno = cause;
    return false;
}

static bool append_bytes(int file, const void *argument)
{
    const struct bytes *bytes = argument;
    return ot_append(file, bytes->data, bytes->count);
}

static bool fill(int file, const struct contents *contents)
{
    if (contents->is_exact_mode)
        fchmod(file, contents->mode);
    return contents->filler(file, contents->argument) &&
           (!contents->is_durable || fdatasync(file) == 0 || errno == EINVAL);
}

/* Keeps the cause of an earlier failure. */
static bool close_after(int file, bool ok)
{
    int cause = errno;
    if (close(file) != 0 && ok)
        return false;
    errno = cause;
    return ok;
}

/* Gives the path of another name in the same folder. `result` is not `path`. */
static bool beside(const char *path, const char *name, char result[PATH_MAX])
{
    const char *slash = strrchr(path, '/');
    int folder_bytes = slash && *name != '/' ? (int)(slash + 1 - path) : 0;
    errno = ENAMETOOLONG;
    return snprintf(result, PATH_MAX, "%.*s%s", folder_bytes, path, name) < PATH_MAX;
}

static bool name_temporary(const char *path, char temporary[PATH_MAX])
{
    static atomic_uint count;
    char name[64];
    snprintf(name, sizeof name, TEMPORARY_PREFIX "%ld-%u", (long)getpid(), count++);
    return beside(path, name, temporary);
}

/* The file gets a name only once it is whole, so a kill leaves nothing behind. */
static bool write_unnamed(const char *path, const struct contents *contents,
                          char temporary[PATH_MAX])
{
#ifdef O_TMPFILE
    char folder[PATH_MAX], open_file[32];
    int file = beside(path, ".", folder)
                   ? open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, contents->mode)
                   : -1;
    if (file < 0)
        return false;
    snprintf(open_file, sizeof open_file, "/proc/self/fd/%d", file);
    bool ok = fill(file, contents) && name_temporary(path, temporary) &&
              linkat(AT_FDCWD, open_file, AT_FDCWD, temporary, AT_SYMLINK_FOLLOW) == 0;
    close(file);
    return ok;
#else
    (void)path, (void)contents, (void)temporary;
    return false;
#endif
}

static bool discard(const char *temporary)
{
    int cause = errno;
    unlink(temporary);
    errno = cause;
    return false;
}

static bool write_named(const char *path, const struct contents *contents, char temporary[PATH_MAX])
{
    int file;
    do {
        file = name_temporary(path, temporary)
                   ? open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, contents->mode)
                   : -1;
    } while (file < 0 && errno == EEXIST);
    return file >= 0 && (close_after(file, fill(file, contents)) || discard(temporary));
}

static bool replace(const char *path, const struct contents *contents)
{
    char temporary[PATH_MAX];
    return (write_unnamed(path, contents, temporary) || write_named(path, contents, temporary)) &&
           (rename(temporary, path) == 0 || discard(temporary));
}

bool ot_replace_file(const char *path, const void *data, size_t bytes, mode_t mode)
{
    struct bytes all = {data, bytes};
    return replace(path,
                   &(struct contents){.filler = append_bytes, .argument = &all, .mode = mode});
}

/* A link there, such as the one behind /dev/stdout, stands for an open file and not for a path. */
static bool is_in_proc(const struct stat *status)
{
    struct stat proc;
    return lstat("/proc/self", &proc) == 0 && proc.st_dev == status->st_dev;
}

/* The status has a mode of 0 if the links end at no file. */
static bool follow_links(const char *path, char end[PATH_MAX], struct stat *status)
{
    /* The kernel refuses some links that a stranger has left in a shared folder. */
    if ((stat(path, status) != 0 && errno != ENOENT) || !beside("", path, end))
        return false;
    for (int links = 0; lstat(end, status) == 0; links++) {
        if (!S_ISLNK(status->st_mode) || is_in_proc(status) || links == MAX_LINKS)
            return true;
        char target[PATH_MAX] = "", next[PATH_MAX];
        if (readlink(end, target, sizeof target - 1) < 0 || !beside(end, target, next))
            return false;
        memcpy(end, next, sizeof next);
    }
    status->st_mode = 0;
    return errno == ENOENT;
}

bool ot_write_file(const char *path, const void *data, size_t bytes, mode_t mode)
{
    return ot_write_file_with(path, append_bytes, &(struct bytes){data, bytes}, mode);
}

bool ot_write_file_with(const char *path, file_filler *filler, const void *argument, mode_t mode)
{
    struct contents contents = {
        .filler = filler, .argument = argument, .mode = mode, .is_durable = true};
    char end[PATH_MAX];
    struct stat old;
    if (!follow_links(path, end, &old))
        return false;
    if (old.st_mode && !S_ISREG(old.st_mode)) {
        int file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
        return file >= 0 && close_after(file, filler(file, argument));
    }
    if (old.st_mode) {
        contents.mode = old.st_mode & ACCESSPERMS;
        contents.is_exact_mode = true;
    }
    return (!old.st_mode || faccessat(AT_FDCWD, end, W_OK, AT_EACCESS) == 0) &&
           replace(end, &contents);
}

/* An output is replaced as a whole, so the lock is on a file beside it. */
static struct claim {
    char lock_path[PATH_MAX], other_name[PATH_MAX];
    pid_t process;
} claims[MAX_CLAIMS];
static atomic_uint claim_count;

/* Where there are no locks, nobody else is known to have the output. */
static bool is_taken(const char *path, struct claim *claim)
{
    char end[PATH_MAX], folder[PATH_MAX], whole[PATH_MAX];
    struct stat status;
    if (!follow_links(path, end, &status) || (status.st_mode && !S_ISREG(status.st_mode)) ||
        !beside(end, ".", folder) || !realpath(folder, whole))
        return false;
    const char *slash = strrchr(end, '/');
    if (snprintf(claim->lock_path, PATH_MAX, "%s/.%s.lock", whole, slash ? slash + 1 : end) >=
        PATH_MAX)
        return false;
    for (int file;
         (file = open(claim->lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666)) >= 0;
         close(file)) {
        if (flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
            return !close_after(file, false);
        /* Its last holder may just have removed it. */
        if (fstat(file, &status) != 0 || status.st_nlink) {
            claim->process = getpid();
            break;
        }
    }
    return false;
}

const char *ot_claim_output(const char *path)
{
    unsigned index = claim_count++;
    if (index >= MAX_CLAIMS || !is_taken(path, &claims[index]))
        return path;
    struct claim *claim = &claims[index];
    const char *dot = strrchr(path, '.');
    int stem = (int)(dot && !strchr(dot, '/') ? (size_t)(dot - path) : strlen(path));
    /* A process on another machine may have the same number. */
    for (long number = getpid();; number++)
        if (snprintf(claim->other_name, PATH_MAX, "%.*s.%ld%s", stem, path, number, path + stem) >=
                PATH_MAX ||
            (access(claim->other_name, F_OK) != 0 && !is_taken(claim->other_name, claim)))
            return claim->other_name;
}

/* The priority puts it after the destructors that write outputs. */
__attribute__((destructor(101))) static void remove_locks(void)
{
    for (const struct claim *claim = claims; claim < claims + MAX_CLAIMS; claim++)
        if (claim->process == getpid())
            unlink(claim->lock_path);
}

bool ot_identify_file(const char *path, struct file_identity *identity)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    *identity = (struct file_identity){
        .device = status.st_dev, .inode = status.st_ino, .holds_data = S_ISREG(status.st_mode)};
    return true;
}

bool ot_identify_output(const char *path, struct file_identity *identity)
{
    char end[PATH_MAX], folder[PATH_MAX];
    struct stat old;
    if (!follow_links(path, end, &old) || !beside(end, ".", folder))
        return false;
    if (!*path || S_ISDIR(old.st_mode)) {
        errno = *path ? EISDIR : ENOENT;
        return false;
    }
    bool is_appended_to = old.st_mode && !S_ISREG(old.st_mode);
    if ((old.st_mode && faccessat(AT_FDCWD, end, W_OK, AT_EACCESS) != 0) ||
        (!is_appended_to && faccessat(AT_FDCWD, folder, W_OK, AT_EACCESS) != 0) ||
        !ot_identify_file(old.st_mode ? end : folder, identity))
        return false;
    identity->is_appended_to = is_appended_to;
    if (!old.st_mode) {
        const char *slash = strrchr(end, '/');
        snprintf(identity->name, sizeof identity->name, "%.*s", NAME_MAX, slash ? slash + 1 : end);
        identity->holds_data = true;
    }
    return true;
}

bool ot_is_same_file(const struct file_identity *a, const struct file_identity *b)
{
    return a->holds_data && a->device == b->device && a->inode == b->inode &&
           strcmp(a->name, b->name) == 0;
}
