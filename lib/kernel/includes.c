#include "kernel/includes.h"

#include "core/diagnostic.h"
#include "kernel/token.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Past these, the includes are left to the compiler. A file counts each time it is included. */
enum { MAX_BYTES = 16 << 20, MAX_FILES = 4096, MAX_DEPTH = 200, NO_FILE = -1 };

struct expansion {
    const struct includes *includes;
    struct includes *reading; /* the same, if files may be read */
    struct text *out;
    int file_count;
    size_t bytes;
    bool is_unknown;
};

/* A text that is being copied, and the place that the compiler should give its lines. */
struct input {
    const struct input *outer;
    int file, depth;
    const char *copied;
    long line;        /* of `copied` */
    const char *name; /* without its quotes */
    int name_length;
};

/* A compiler takes a byte-order mark only at the very start, where our prelude goes. One may begin
 * any line, since programs join files. */
char *ot_plain_source(const char *source)
{
    static const char mark[] = "\xef\xbb\xbf";
    char *copy = ot_duplicate_string(source), *to = copy;
    if (!copy)
        return NULL;
    while (*source) {
        if ((to == copy || to[-1] == '\n') && strncmp(source, mark, sizeof mark - 1) == 0) {
            source += sizeof mark - 1;
            continue;
        }
        *to = *source++;
        if (*to == '\r' && *source != '\n')
            *to = '\n';
        to++;
    }
    *to = '\0';
    return copy;
}

/* False if there is a file, but it cannot be read as text. */
static bool read_file(struct included_file *file)
{
    int descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return access(file->path, F_OK) != 0;
    struct stat status;
    bool fits =
        fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= MAX_BYTES;
    size_t bytes = fits ? (size_t)status.st_size : 0;
    char *text = fits ? ot_alloc_zeroed(bytes + 1, 1) : NULL;
    if (text && read(descriptor, text, bytes) == (ssize_t)bytes && strlen(text) == bytes)
        *file =
            (struct included_file){file->path, ot_plain_source(text), status.st_dev, status.st_ino};
    ot_free(text);
    close(descriptor);
    return file->text;
}

/* A file that has several paths is known by the first. */
static int identity_of(const struct includes *includes, int file)
{
    const struct included_file *files = includes->files.items;
    int first = 0;
    while (!files[first].text || files[first].device != files[file].device ||
           files[first].inode != files[file].inode)
        first++;
    return first;
}

static int file_at(struct expansion *expansion, const char *path)
{
    const struct includes *includes = expansion->includes;
    uint32_t index = 0;
    while (index < includes->files.count && strcmp(includes->files.items[index].path, path) != 0)
        index++;
    if (index == includes->files.count) {
        struct includes *reading = expansion->reading;
        char *copy = reading && ARRAY_RESERVE(reading->files, 1) ? ot_duplicate_string(path) : NULL;
        if (!copy)
            return NO_FILE;
        reading->files.items[reading->files.count++] = (struct included_file){.path = copy};
        expansion->is_unknown |= !read_file(&reading->files.items[index]);
    }
    return includes->files.items[index].text ? (int)index : NO_FILE;
}

/* A name in quotes is looked for beside its includer first. Then comes the working folder. */
static int find_file(struct expansion *expansion, const struct input *input, const char *name,
                     int length)
{
    const char *includer = input->file == NO_FILE || name[-1] == '<' || *name == '/'
                               ? ""
                               : expansion->includes->files.items[input->file].path;
    const char *slash = strrchr(includer, '/');
    for (int folder = slash ? (int)(slash + 1 - includer) : 0;; folder = 0) {
        char path[PATH_MAX];
        int needed = snprintf(path, sizeof path, "%.*s%.*s", folder, includer, length, name);
        /* A backslash or a quote could not stand in #line. */
        expansion->is_unknown |= needed >= (int)sizeof path || strpbrk(path, "\\\"\r");
        int file = expansion->is_unknown ? NO_FILE : file_at(expansion, path);
        if (file != NO_FILE || !folder)
            return file;
    }
}

static void pass_over(struct input *input, const char *end)
{
    for (; input->copied < end; input->copied++)
        input->line += *input->copied == '\n';
}

static void copy_up_to(struct expansion *expansion, struct input *input, const char *end)
{
    ot_text_append(expansion->out, input->copied, (size_t)(end - input->copied));
    pass_over(input, end);
}

/* What follows goes on the line on which it stood. */
static void restore_line(struct expansion *expansion, const struct input *input)
{
    ot_text_printf(expansion->out, "\n#line %ld \"%.*s\"\n", input->line, input->name_length,
                   input->name);
}

static void expand(struct expansion *expansion, struct input *input);

static void insert_file(struct expansion *expansion, const struct input *outer, int file)
{
    int identity = identity_of(expansion->includes, file);
    /* Whether a file that includes itself comes to an end depends on its macros. */
    for (const struct input *input = outer; input->outer; input = input->outer)
        expansion->is_unknown |= identity_of(expansion->includes, input->file) == identity;
    expansion->is_unknown |= outer->depth == MAX_DEPTH || ++expansion->file_count > MAX_FILES;
    expansion->bytes += strlen(expansion->includes->files.items[file].text);
    expansion->is_unknown |= expansion->bytes > MAX_BYTES;
    if (expansion->is_unknown)
        return;
    struct included_file included = expansion->includes->files.items[file];
    struct input input = {outer, file,          outer->depth + 1,          included.text,
                          1,     included.path, (int)strlen(included.path)};
    ot_text_printf(expansion->out, "#ifndef OT_INCLUDED_ONCE_%d", identity);
    restore_line(expansion, &input);
    expand(expansion, &input);
    ot_text_add(expansion->out, "\n\n#endif");
    restore_line(expansion, outer);
}

static void take_include(struct expansion *expansion, struct input *input, struct token hash,
                         struct token opener)
{
    bool is_angled = *opener.start == '<';
    const char *name = opener.start + (is_angled || *opener.start == '"');
    size_t length = name == opener.start ? 0 : strcspn(name, is_angled ? ">\n" : "\"\n");
    if (!length || length >= PATH_MAX || name[length] != (is_angled ? '>' : '"')) {
        expansion->is_unknown = true;
        return;
    }
    int file = find_file(expansion, input, name, (int)length);
    if (file == NO_FILE) {
        expansion->is_unknown |= !is_angled || !expansion->includes->has_system_headers;
        return;
    }
    copy_up_to(expansion, input, hash.start);
    pass_over(input, name + length + 1);
    insert_file(expansion, input, file);
}

static void take_line(struct expansion *expansion, struct input *input, struct token number)
{
    struct token name = ot_token_after(number);
    copy_up_to(expansion, input, number.end);
    long line = strtol(number.start, NULL, 10);
    input->line = (line > 0 && line < INT_MAX ? line : 1) - 1;
    if (name.in_directive && name.kind == TOKEN_QUOTED && name.end - name.start >= 2) {
        input->name = name.start + 1;
        input->name_length = (int)(name.end - name.start) - 2;
    }
}

static void take_directive(struct expansion *expansion, struct input *input, struct token hash)
{
    struct token word = ot_token_after(hash), next = ot_token_after(word);
    if (!word.in_directive || word.kind != TOKEN_WORD)
        return;
    if (ot_token_is(word, "include")) {
        take_include(expansion, input, hash, next);
    } else if (ot_token_is(word, "line") && next.kind == TOKEN_NUMBER) {
        take_line(expansion, input, next);
    } else if (ot_token_is(word, "pragma") && ot_token_is(next, "once") && input->outer) {
        copy_up_to(expansion, input, hash.start);
        ot_text_printf(expansion->out, "#define OT_INCLUDED_ONCE_%d",
                       identity_of(expansion->includes, input->file));
        pass_over(input, next.end);
    } else if (ot_token_is_among(word, "else endif") && expansion->file_count) {
        /* The compiler may have skipped the last #line, but has counted the inserted lines. */
        copy_up_to(expansion, input, word.end);
        if (ot_line_ends_after(word))
            restore_line(expansion, input);
    } else if (!ot_token_is_among(word, "if ifdef ifndef elif elifdef elifndef else endif define "
                                        "undef line pragma error warning")) {
        expansion->is_unknown = true;
    }
}

/* Within a directive, # is an operator. A new directive comes after the end of a line. */
static bool starts_directive(struct token before, struct token token)
{
    return ot_token_is(token, "#") && (!before.in_directive || ot_line_ends_after(before));
}

static void expand(struct expansion *expansion, struct input *input)
{
    const char *text = input->copied;
    /* These are rare ways to write #, and to ask for a file without including it. */
    expansion->is_unknown |= strstr(text, "%:") || strstr(text, "?\?=") ||
                             strstr(text, "__has_include") || strstr(text, "_Pragma(\"once");
    struct token before = {0};
    for (struct token token = ot_first_token(text);
         token.kind != TOKEN_END && !expansion->is_unknown;
         before = token, token = ot_token_after(token))
        if (token.start >= input->copied && starts_directive(before, token))
            take_directive(expansion, input, token);
    copy_up_to(expansion, input, input->copied + strlen(input->copied));
}

static struct input whole_source(const char *source)
{
    return (struct input){.file = NO_FILE, .copied = source, .line = 1, .name = ""};
}

bool ot_read_includes(struct includes *includes, const char *source)
{
    struct text text = {0};
    struct expansion expansion = {.includes = includes, .reading = includes, .out = &text};
    struct input input = whole_source(source);
    expand(&expansion, &input);
    includes->are_unknown = expansion.is_unknown;
    ot_text_release(&text);
    return !ot_failed();
}

bool ot_expand_includes(const struct includes *includes, const char *source, struct text *out)
{
    struct input input = whole_source(source);
    if (includes->are_unknown || !includes->files.count)
        ot_text_add(out, source);
    else
        expand(&(struct expansion){.includes = includes, .out = out}, &input);
    return !out->failed;
}

void ot_includes_release(struct includes *includes)
{
    for (uint32_t i = 0; i < includes->files.count; i++) {
        ot_free(includes->files.items[i].path);
        ot_free(includes->files.items[i].text);
    }
    ARRAY_RELEASE(includes->files);
}
