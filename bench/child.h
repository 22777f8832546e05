/* Another program, with pipes to its standard input and output. A failure ends this one. */
#ifndef BENCH_CHILD_H
#define BENCH_CHILD_H

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

struct child {
    pid_t id;
    FILE *input, *output;
};

/* The arguments end with null. */
struct child child_start(const char *const *arguments);
/* Closes the pipes and waits. Gives whether it succeeded. */
bool child_finish(struct child *child);

#endif
