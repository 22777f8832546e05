/* The layer writes recordings and timelines in its private folder. They replace the user's files
 * only once the program has ended, so a run that produces none leaves the old ones. */
#include "watch.h"

#include "core/output_file.h"
#include "layer/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define STAGED_RECORDING "recording"
#define STAGED_TIMELINE "timeline"

static bool stage(const char *variable, bool is_wanted, const char *folder, const char *kind)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", folder, kind);
    if ((is_wanted ? setenv(variable, path, 1) : unsetenv(variable)) == 0)
        return true;
    fprintf(stderr, "optrace: error: cannot set '%s': %s\n", variable, strerror(errno));
    return false;
}

bool stage_files(const char *folder, const struct options *options)
{
    return stage(CHANNEL_RECORDING, options->output, folder, STAGED_RECORDING) &&
           stage(CHANNEL_TIMELINE, options->timeline, folder, STAGED_TIMELINE);
}

static bool has_item(const char *folder, const char *kind, unsigned number)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s%u", folder, kind, number);
    return access(path, F_OK) == 0;
}

static bool copy_item(const char *folder, const char *kind, unsigned number, const char *to)
{
    char from[PATH_MAX + 32];
    snprintf(from, sizeof from, "%s/%s%u", folder, kind, number);
    int file = open(from, O_RDONLY | O_CLOEXEC);
    struct stat status = {0};
    void *bytes = file >= 0 && fstat(file, &status) == 0
                      ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0)
                      : MAP_FAILED;
    bool ok = (bytes != MAP_FAILED && ot_write_file(to, bytes, (size_t)status.st_size, 0666)) ||
              report_unwritable(to);
    if (bytes != MAP_FAILED)
        munmap(bytes, (size_t)status.st_size);
    if (file >= 0)
        close(file);
    return ok;
}

/* The second process of "run.optrace" gets "run.2.optrace". */
static bool publish_numbered(const char *folder, const char *kind, unsigned worker,
                             const char *path, const struct options *options)
{
    const char *name = strrchr(path, '/'), *dot = strrchr(name ? name : path, '.');
    char numbered[PATH_MAX + 16];
    snprintf(numbered, sizeof numbered, "%.*s.%u%s", (int)(dot ? dot - path : PATH_MAX), path,
             worker, dot ? dot : "");
    if (!check_extra_output(options, numbered) || !copy_item(folder, kind, worker, numbered))
        return false;
    fprintf(stderr, "optrace: note: another process used OpenCL too; its file is %s\n", numbered);
    return true;
}

static bool publish(const char *folder, const char *kind, const char *path,
                    const struct options *options)
{
    if (!path)
        return true;
    bool may_be_partial = has_item(folder, CHANNEL_FAILURE, 1), ok = true;
    if (may_be_partial || !has_item(folder, kind, 1))
        fprintf(stderr, "optrace: note: there is no whole %s, so '%s' is not written\n", kind,
                path);
    else if (!copy_item(folder, kind, 1, path))
        ok = false;
    else if (strcmp(kind, STAGED_TIMELINE) == 0)
        fprintf(stderr, "optrace: the timeline is in %s\n", path);
    for (unsigned worker = 2; !may_be_partial && has_item(folder, CHANNEL_WORKER, worker); worker++)
        if (has_item(folder, kind, worker))
            ok &= publish_numbered(folder, kind, worker, path, options);
    return ok;
}

bool publish_files(const char *folder, const struct options *options)
{
    bool ok = publish(folder, STAGED_RECORDING, options->output, options);
    return publish(folder, STAGED_TIMELINE, options->timeline, options) && ok;
}
