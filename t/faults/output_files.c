/* An output file appears whole or not at all, and an old one stays until then. */
#include "conformance/process.h"
#include "core/output_file.h"
#include "faults/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char long_text[1000];

static bool put_text(const char *path, const char *text)
{
    return ot_write_file(path, text, strlen(text), 0666);
}

static bool has_text(const char *path, const char *text)
{
    char found[2 * sizeof long_text] = "";
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    size_t bytes = fread(found, 1, sizeof found - 1, file);
    return fclose(file) == 0 && bytes == strlen(text) && strcmp(found, text) == 0;
}

static int wanted_cause;

static bool fails_to_write(void)
{
    static const char *const paths[] = {"old", "link", "new"};
    for (int i = 0; i < LIST_LENGTH(paths); i++)
        if (put_text(paths[i], long_text) || errno != wanted_cause)
            return false;
    return true;
}

static bool appends_whole_lines(void)
{
    int file = open("log", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return file >= 0 && ot_append(file, "first\n", 6) &&
           !ot_append(file, long_text, strlen(long_text)) && has_text("log", "first\n") &&
           unlink("log") == 0;
}

static void test_faults(bool has_unnamed_files)
{
    static const struct {
        enum disk_fault fault;
        int cause;
        const char *name;
    } faults[] = {{DISK_FILLS_UP, ENOSPC, "a full disk"},
                  {DISK_LIMITS_SIZE, EFBIG, "a limit on size"},
                  {DISK_IS_READ_ONLY, EACCES, "a read-only folder"},
                  {DISK_WRITER_IS_KILLED, 0, "a kill"}};
    forbid_unnamed_files(!has_unnamed_files);
    for (int i = 0; i < LIST_LENGTH(faults); i++) {
        wanted_cause = faults[i].cause;
        int litter = !has_unnamed_files && faults[i].fault == DISK_WRITER_IS_KILLED;
        tap_ok(survives(faults[i].fault, ".", fails_to_write) && has_text("old", "old") &&
                   count_files(".") == 2 + litter,
               "%s leaves the old file and no new one%s", faults[i].name,
               has_unnamed_files ? "" : ", without unnamed files too");
    }
}

static void test_kinds_of_path(void)
{
    struct stat status;
    tap_ok(chmod("old", 0640) == 0 && put_text("link", "through") && has_text("old", "through") &&
               stat("old", &status) == 0 && (status.st_mode & ACCESSPERMS) == 0640,
           "a link is followed, and the file keeps its permissions");
    tap_ok(symlink("absent", "dangling") == 0 && put_text("dangling", "made") &&
               has_text("absent", "made"),
           "a link may name a file that is yet to be made");
    tap_ok(symlink("loop", "loop") == 0 && !put_text("loop", "") && errno == ELOOP,
           "a loop of links is refused");

    char path[NAME_MAX + 1] = "";
    memset(path, 'n', NAME_MAX);
    tap_ok(put_text(path, "long") && has_text(path, "long"), "the longest name works");

    int file = open("redirected", O_WRONLY | O_CREAT | O_CLOEXEC, 0666), ends[2];
    snprintf(path, sizeof path, "/dev/fd/%d", file);
    tap_ok(file >= 0 && ot_append(file, "before ", 7) && put_text(path, "after") &&
               has_text("redirected", "before after"),
           "a redirected output is added to, not replaced");
    bool is_broken = pipe(ends) == 0 && close(ends[0]) == 0;
    tap_ok(is_broken && !ot_append(ends[1], "lost", 4) && errno == EPIPE,
           "a pipe with no reader gives an error, and no signal");
}

int main(void)
{
    memset(long_text, 'x', sizeof long_text - 1);
    if (!tap_ok(chdir(scratch_folder()) == 0 && put_text("old", "old") &&
                    symlink("old", "link") == 0,
                "a file is written"))
        return tap_done();
    int unnamed = open(".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (unnamed >= 0 && close(unnamed) == 0)
        test_faults(true);
    else
        tap_skip("the scratch folder has no unnamed files");
    test_faults(false);
    forbid_unnamed_files(false);
    tap_ok(survives(DISK_FILLS_UP, ".", appends_whole_lines) &&
               survives(DISK_LIMITS_SIZE, ".", appends_whole_lines),
           "a file that grows by lines ends with a whole one");
    test_kinds_of_path();
    return tap_done();
}
