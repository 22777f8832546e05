/* No file stays open, because the program may close or reuse any descriptor. */
#include "layer.h"

#include "channel.h"
#include "core/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static unsigned claim(const char *kind, int *file)
{
    for (unsigned number = 1;; number++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s%u", ot_layer.folder, kind, number);
        *file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (*file >= 0)
            return number;
        if (errno != EEXIST)
            return 0;
    }
}

static void complain(const char *text)
{
    ot_warn("the layer cannot report to '%s': %s%s%s", ot_layer.folder, strerror(errno),
            *text ? ": " : "", text);
}

unsigned ot_channel_send(const char *kind, const char *text)
{
    int file = -1;
    unsigned number = claim(kind, &file);
    if (!number || !ot_append(file, text, strlen(text)))
        complain(text);
    if (number)
        close(file);
    return number;
}

uint64_t *ot_channel_send_finding(const char *json)
{
    int file = -1;
    const uint64_t once = 1;
    void *count = MAP_FAILED;
    if (claim(CHANNEL_FINDING, &file) && ot_append(file, &once, sizeof once) &&
        ot_append(file, json, strlen(json)))
        count = mmap(NULL, sizeof once, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    else
        complain(json);
    if (file >= 0)
        close(file);
    return count == MAP_FAILED ? NULL : count;
}

void ot_channel_tell(const char *kind, const char *format, ...)
{
    char text[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    ot_channel_send(kind, text);
}

bool ot_channel_receive(const char *name, struct text *text)
{
    char bytes[PATH_MAX];
    snprintf(bytes, sizeof bytes, "%s/%s", ot_layer.folder, name);
    int file = open(bytes, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    for (ssize_t got; (got = read(file, bytes, sizeof bytes)) > 0;)
        ot_text_append(text, bytes, (size_t)got);
    close(file);
    return !text->failed;
}

bool ot_append_to_file(const char *path, const struct text *text, bool empties_first)
{
    int file =
        open(path, O_WRONLY | O_CREAT | O_CLOEXEC | (empties_first ? O_TRUNC : O_APPEND), 0666);
    if (file < 0)
        return false;
    bool written = ot_append(file, ot_text_string(text), text->bytes.count);
    return close(file) == 0 && written;
}

char *ot_output_path(const char *path)
{
    struct text text = {0};
    ot_text_printf(&text, "%s%u", path, ot_layer.worker);
    return ot_text_take(&text);
}
