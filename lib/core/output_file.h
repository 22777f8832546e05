/* Writes files so that the data appears whole or not at all, even if the disk is full or the
 * process is killed. These set errno, and not the thread's error. The umask applies to `mode`. */
#ifndef OT_CORE_OUTPUT_FILE_H
#define OT_CORE_OUTPUT_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Where a file system has no unnamed files, a kill may leave one whose name starts with this. */
#define TEMPORARY_PREFIX ".optrace-part-"

/* For a path that the user chose. Links are followed, an old file's permissions are kept, and a
 * device or a pipe is written in place. */
bool ot_write_file(const char *path, const void *data, size_t bytes, mode_t mode);
/* Gives all of a file's bytes to ot_append. It may be called a second time, to start again. */
typedef bool file_filler(int file, const void *argument);
/* The same, for contents that are not in memory all at once. */
bool ot_write_file_with(const char *path, file_filler *filler, const void *argument, mode_t mode);
/* Replaces whatever has that name, and does not wait for the disk. */
bool ot_replace_file(const char *path, const void *data, size_t bytes, mode_t mode);
/* Writes at the end of an open file. */
bool ot_append(int file, const void *data, size_t bytes);

/* Keeps other processes from an output until this one ends. Gives `path`, or, if another process
 * has it, a name beside it, which is never freed. */
const char *ot_claim_output(const char *path);

/* Tells files apart, however their paths are spelled. */
struct file_identity {
    dev_t device;
    ino_t inode;             /* its folder's, if the file does not exist yet */
    char name[NAME_MAX + 1]; /* empty, unless the file does not exist yet */
    bool holds_data;         /* it is no device or pipe */
    bool is_appended_to;     /* ot_write_file does not replace it */
};

/* For a file that exists. */
bool ot_identify_file(const char *path, struct file_identity *identity);
/* Finds the file that ot_write_file would write, and fails where that would be refused. */
bool ot_identify_output(const char *path, struct file_identity *identity);
/* False for devices and pipes, which lose nothing by being used twice. */
bool ot_is_same_file(const struct file_identity *a, const struct file_identity *b);

#endif
