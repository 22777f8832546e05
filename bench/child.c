#include "child.h"

#include "workload.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void require_start(const char *program, int error)
{
    if (error) {
        fprintf(stderr, "bench: cannot run %s: %s\n", program, strerror(error));
        exit(EXIT_BAD_USAGE);
    }
}

struct child child_start(const char *const *arguments)
{
    int to[2] = {-1, -1}, from[2] = {-1, -1};
    require_start(*arguments, pipe2(to, O_CLOEXEC) || pipe2(from, O_CLOEXEC) ? errno : 0);
    struct child child = {.input = fdopen(to[1], "w"), .output = fdopen(from[0], "r")};
    require_start(*arguments, child.input && child.output ? 0 : errno);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, to[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, from[1], STDOUT_FILENO);
    require_start(*arguments, posix_spawnp(&child.id, *arguments, &actions, NULL,
                                           (char *const *)arguments, environ));
    posix_spawn_file_actions_destroy(&actions);
    close(to[0]);
    close(from[1]);
    return child;
}

bool child_finish(struct child *child)
{
    int status = 0;
    fclose(child->input);
    fclose(child->output);
    return waitpid(child->id, &status, 0) == child->id && status == 0;
}
