/* A text file in memory, and messages that point into it. */
#ifndef OT_FORMAT_SOURCE_H
#define OT_FORMAT_SOURCE_H

#include "check/printable.h"
#include "core/text.h"

enum { SOURCE_MAX_BYTES = 1 << 30, SOURCE_MAX_LINES = 1 << 25, LINE_MAX_BYTES = 1 << 24 };

/* Lines count from 1. They end with LF, CR LF or CR. */
struct source {
    const char *path;
    struct text text;
    ARRAY(uint32_t) starts; /* of each line, and then the end of the text */
};

struct span {
    const char *start, *end;
};

/* The path "-" is standard input. It must outlive the source. */
bool ot_source_load(struct source *source, const char *path);
bool ot_source_from_string(struct source *source, const char *path, const char *string);
void ot_source_release(struct source *source);

static inline uint32_t source_line_count(const struct source *source)
{
    return source->starts.count - 1;
}

static inline size_t span_length(struct span span)
{
    return (size_t)(span.end - span.start);
}

/* Without its ending, and its ending alone. */
struct span ot_source_line(const struct source *source, uint32_t line);
struct span ot_source_line_ending(const struct source *source, uint32_t line);
uint32_t ot_source_line_of(const struct source *source, uint32_t offset);

/* Adds the line that holds an offset, cut to 200 characters, and a caret under the offset. */
void ot_source_quote(const struct source *source, uint32_t offset, struct text *out);

/* The length of the letters, digits and underscores there. */
size_t ot_word_length(const char *at);

#endif
