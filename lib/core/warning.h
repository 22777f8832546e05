/* Warnings, which go to stderr unless a scope catches them. None of this sets an error. */
#ifndef OT_CORE_WARNING_H
#define OT_CORE_WARNING_H

#include "core/text.h"

struct caught_warning {
    char *text;
    uint64_t key; /* 0 unless it is from ot_warn_until_seen */
};

struct caught_warnings {
    ARRAY(struct caught_warning) list;
    uint32_t seen; /* how many there were when the program last asked */
    struct caught_warnings *outer;
};

/* The thread's innermost list, or null. */
extern _Thread_local struct caught_warnings *ot_caught_warnings;

/* Prints "optrace: warning: ...". */
void ot_warn(const char *format, ...) PRINTF_LIKE(1, 2);
/* For one that must not be lost: if it is caught and the program never asks, it is printed after
 * all. The process prints one warning for each key, which is not 0. */
void ot_warn_until_seen(uint64_t key, const char *format, ...) PRINTF_LIKE(2, 3);
bool ot_warning_was_printed(uint64_t key);

/* Frees the innermost list, and passes on what must be seen. */
void ot_stop_catching_warnings(void);
/* For an exit inside such scopes: prints what must be seen, and catches no more. */
void ot_caught_warnings_leave_thread(void);

#endif
