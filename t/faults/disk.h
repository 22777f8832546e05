/* A disk that fills up, or whose writer is killed, and a look at what that leaves. */
#ifndef T_FAULTS_DISK_H
#define T_FAULTS_DISK_H

#include <stdbool.h>
#include <stddef.h>

enum disk_fault {
    DISK_IS_FINE,
    DISK_FILLS_UP,        /* in the middle of a write */
    DISK_LIMITS_SIZE,     /* as `ulimit -f` does, which raises a signal */
    DISK_IS_READ_ONLY,    /* to this process */
    DISK_WRITER_IS_KILLED /* in the middle of a write */
};

/* Runs `body` in a new process, whose disk takes 100 more bytes before the fault. True if the body
 * was true or, where the fault is a kill, if it was killed. */
bool survives(enum disk_fault fault, const char *folder, bool (*body)(void));
/* Makes later processes see a file system with no unnamed files, or not. */
void forbid_unnamed_files(bool are_forbidden);

/* Counts hidden files too. */
int count_files(const char *folder);

#endif
