/* Runs a function in a new process, for what the library settles once per process.
 * The parent must never call the library, or its children would inherit that. */
#ifndef T_CONFORMANCE_PROCESS_H
#define T_CONFORMANCE_PROCESS_H

#include "conformance/support.h"

struct outcome {
    bool ended_well;
    int answer;           /* what the function gave */
    char kind[64];        /* of the error that it left, or empty */
    char message[2048];   /* and that error's message and hint */
    struct counts counts; /* at its end */
    char printed[8192];   /* the start of its stderr */
    bool wrote_stdout;
};

/* Ends the process with a skip if there is no device. */
void start_parent(void);
/* The variable may be null. */
struct outcome run_process(const char *variable, const char *value, int (*body)(void));
/* Also fails if the process crashed, left an error or wrote to stdout. */
bool expect_outcome(const struct outcome *outcome, bool passed, const char *name);

/* A new, empty folder, which goes with all in it when the parent ends. */
const char *scratch_folder(void);

#endif
