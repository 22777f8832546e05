/* How a timeline is held, for the files that write it out. */
#ifndef OT_TIMELINE_MARKS_H
#define OT_TIMELINE_MARKS_H

#include "core/index_map.h"
#include "core/text.h"
#include "timeline/timeline.h"

enum { MAX_MARKS = 1 << 20 };

/* Strings are indices into the timeline's, and 0 is the empty one. */
struct mark {
    bool is_wait, is_timed;
    uint32_t track, row; /* a command is given its row as it is printed */
    timeline_mark previous, awaited;
    uint32_t name, category, annotation, place;
    int64_t start, end;
    timeline_mark last_command; /* of those that it is or comes after, the one that ends last */
};

struct track {
    uint32_t name;
    bool is_ordered;
    timeline_mark last;
    int64_t last_end;
};

struct timeline_string {
    char *json;  /* quoted and escaped */
    char *plain; /* without control characters, for a terminal */
};

struct timeline {
    ARRAY(struct mark) marks; /* the first stands for none */
    ARRAY(struct track) tracks;
    ARRAY(struct timeline_string) strings;
    struct index_map strings_by_hash, places_by_site;
    int64_t first_start, last_end;
    bool is_cut_short;
};

/* The timed command that ends last among all that a mark is or comes after; or null. */
static inline const struct mark *last_command_of(const struct timeline *timeline,
                                                 timeline_mark mark)
{
    timeline_mark last = timeline->marks.items[mark].last_command;
    return last ? &timeline->marks.items[last] : NULL;
}

void ot_timeline_print_json(struct timeline *timeline, struct text *out);
void ot_timeline_print_summary(const struct timeline *timeline, FILE *out);

#endif
