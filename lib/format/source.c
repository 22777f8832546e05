#include "format/source.h"

#include "core/diagnostic.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { QUOTED_CHARACTERS = 200, ELLIPSIS = 3 };

static bool find_lines(struct source *source)
{
    const char *bytes = ot_text_string(&source->text), *at = bytes;
    while (*at) {
        if (!ARRAY_PUSH(source->starts, (uint32_t)(at - bytes)))
            return false;
        at += strcspn(at, "\r\n");
        /* A file that was converted twice has CR CR LF. */
        if (at[0] == '\r' && at[1] == '\r' && at[2] == '\n')
            at++;
        at += *at == '\r';
        at += *at == '\n';
    }
    return ARRAY_PUSH(source->starts, (uint32_t)(at - bytes));
}

static bool refuse_size(void)
{
    return ot_fail_with_hint(FAIL_LIMIT, "split the program", "the file passes the limit of 1 GiB");
}

static bool refuse_nul(const char *start)
{
    if (strncmp(start, "\xff\xfe", 2) == 0 || strncmp(start, "\xfe\xff", 2) == 0)
        return ot_fail_with_hint(FAIL_ARGUMENT, "save it as UTF-8", "the file is in UTF-16");
    return ot_fail_with_hint(FAIL_ARGUMENT, "a program is UTF-8 text that starts with 'optrace 1'",
                             "the file holds a NUL byte, so it is no text");
}

struct measure {
    size_t bytes, line_bytes;
    uint32_t ended_lines;
    bool follows_return;
};

static bool measure_chunk(struct measure *measure, const char *chunk, size_t bytes)
{
    if ((measure->bytes += bytes) > SOURCE_MAX_BYTES)
        return refuse_size();
    for (const char *at = chunk, *end = chunk + bytes; at < end; at++) {
        if (*at == '\n' && measure->follows_return) {
            measure->follows_return = false;
            continue;
        }
        if (measure->ended_lines == SOURCE_MAX_LINES)
            return ot_fail_with_hint(FAIL_LIMIT, "split the program",
                                     "the file passes the limit of %d lines", SOURCE_MAX_LINES);
        size_t length = strcspn(at, "\r\n");
        at += length;
        if ((measure->line_bytes += length) > LINE_MAX_BYTES)
            return ot_fail_with_hint(FAIL_LIMIT, "a line holds one statement",
                                     "line %u passes the limit of %d MiB for a line",
                                     measure->ended_lines + 1, LINE_MAX_BYTES >> 20);
        measure->follows_return = *at == '\r';
        if (at < end) {
            measure->ended_lines++;
            measure->line_bytes = 0;
        }
    }
    return true;
}

/* Once memory has run out the rest is only measured, since more memory would not undo a passed
 * limit. */
static bool read_all(struct source *source, int file)
{
    struct stat status;
    if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > SOURCE_MAX_BYTES)
        return refuse_size();
    struct measure measure = {0};
    char chunk[1 << 16];
    for (ssize_t got; (got = read(file, chunk, sizeof chunk - 1)) != 0;) {
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return ot_fail_with_hint(FAIL_ARGUMENT, "", "cannot read it: %s", strerror(errno));
        chunk[got] = '\0';
        ot_text_append(&source->text, chunk, (size_t)got);
        ot_clear_error();
        if (strlen(chunk) < (size_t)got)
            return refuse_nul(ot_text_string(&source->text));
        if (!measure_chunk(&measure, chunk, (size_t)got))
            return false;
    }
    return !source->text.failed ||
           ot_fail(FAIL_HOST_MEMORY, "the host has no room for its %zu bytes", measure.bytes);
}

bool ot_source_load(struct source *source, const char *path)
{
    bool is_stdin = strcmp(path, "-") == 0;
    *source = (struct source){.path = is_stdin ? "<stdin>" : path};
    int file = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return ot_fail_with_hint(FAIL_ARGUMENT, "", "cannot open it: %s", strerror(errno));
    bool ok = read_all(source, file);
    if (!is_stdin)
        close(file);
    return ok && find_lines(source);
}

bool ot_source_from_string(struct source *source, const char *path, const char *string)
{
    *source = (struct source){.path = path};
    ot_text_add(&source->text, string);
    return !source->text.failed && find_lines(source);
}

void ot_source_release(struct source *source)
{
    ot_text_release(&source->text);
    ARRAY_RELEASE(source->starts);
}

struct span ot_source_line(const struct source *source, uint32_t line)
{
    const char *bytes = ot_text_string(&source->text);
    struct span span = {bytes + source->starts.items[line - 1], bytes + source->starts.items[line]};
    while (span.end > span.start && (span.end[-1] == '\n' || span.end[-1] == '\r'))
        span.end--;
    return span;
}

struct span ot_source_line_ending(const struct source *source, uint32_t line)
{
    return (struct span){ot_source_line(source, line).end,
                         ot_text_string(&source->text) + source->starts.items[line]};
}

uint32_t ot_source_line_of(const struct source *source, uint32_t offset)
{
    uint32_t low = 1, high = source_line_count(source);
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (offset < source->starts.items[middle])
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

size_t ot_word_length(const char *at)
{
    size_t length = 0;
    for (char c; (c = at[length]); length++)
        if (((c | ' ') < 'a' || (c | ' ') > 'z') && c != '_' && (c < '0' || c > '9'))
            break;
    return length;
}

static const char *next_character(const char *at)
{
    int length = ot_printable_length(at);
    return at + (length ? length : 1);
}

void ot_source_quote(const struct source *source, uint32_t offset, struct text *out)
{
    struct span line = ot_source_line(source, ot_source_line_of(source, offset));
    const char *target = ot_text_string(&source->text) + offset;
    if (strncmp(line.start, "\xef\xbb\xbf", 3) == 0)
        line.start += 3;
    int total = 0, caret = 0;
    for (const char *at = line.start; at < line.end; at = next_character(at), total++)
        caret += at < target;
    int first = 0, last = total;
    if (total > QUOTED_CHARACTERS) {
        int room = QUOTED_CHARACTERS - 2 * ELLIPSIS - 2;
        first = caret > room / 2 ? caret - room / 2 : 0;
        last = first + room < total ? first + room : total;
    }
    ot_text_add(out, first ? "  ..." : "  ");
    const char *at = line.start;
    for (int i = 0; i < last; i++, at = next_character(at))
        if (i >= first)
            ot_add_printable_character(out, at);
    ot_text_printf(out, "%s\n  %*s^\n", last < total ? "..." : "",
                   caret - first + (first ? ELLIPSIS : 0), "");
}
