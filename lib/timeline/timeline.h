/* What ran when, and what waited for what. It is written as Chrome trace JSON, with a summary.
 * A timeline is an aid: nothing here fails or sets the thread's error, and one that has no room
 * for more says so when it is written. The caller does the locking. */
#ifndef OT_TIMELINE_TIMELINE_H
#define OT_TIMELINE_TIMELINE_H

#include "core/place.h"

#include <stdio.h>

struct timeline;

/* A command or a wait, counted from 1. Every function takes 0, for none. */
typedef uint32_t timeline_mark;

struct timeline_command {
    const char *name;
    const char *category;   /* "kernel", "copy" ... */
    const char *annotation; /* may be null */
    call_site site;
};

/* Null if memory has run out. */
struct timeline *ot_timeline_new(void);
/* Gives the track's number. In an ordered track each mark comes after the one before it. */
uint32_t ot_timeline_add_track(struct timeline *timeline, const char *name, bool is_ordered);
void ot_timeline_name_track(struct timeline *timeline, uint32_t track, const char *name);

/* Strings are copied. A command whose times are never set is left out. */
timeline_mark ot_timeline_add_command(struct timeline *timeline, uint32_t track,
                                      const struct timeline_command *command);
/* In nanoseconds, from any one origin. */
void ot_timeline_set_times(struct timeline *timeline, timeline_mark command, int64_t start,
                           int64_t end);
/* The track's next command comes after a mark, which may itself be a wait. */
void ot_timeline_add_wait(struct timeline *timeline, uint32_t track, timeline_mark awaited,
                          call_site site);
/* What a record at the end of the track would stand for. */
timeline_mark ot_timeline_end_of(const struct timeline *timeline, uint32_t track);

/* Writes the file and prints the summary. Gives false, with errno set, if the file fails. */
bool ot_timeline_write(struct timeline *timeline, const char *path, FILE *summary);
void ot_timeline_free(struct timeline *timeline);

#endif
