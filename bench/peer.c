#include "peer.h"

#include "child.h"

#include <signal.h>
#include <stdarg.h>
#include <string.h>

static struct child peer;

/* The peer is stopped between its turns, because its idle threads spin. */
static const char *ask(const char *request)
{
    static char answer[128];
    kill(peer.id, SIGCONT);
    if (fprintf(peer.input, "%s\n", request) < 0 || fflush(peer.input) ||
        !fgets(answer, sizeof answer, peer.output)) {
        fprintf(stderr, "bench: PyTorch's side ended, and did not answer '%s'\n", request);
        exit(EXIT_DEVICE_FAILED);
    }
    kill(peer.id, SIGSTOP);
    answer[strcspn(answer, "\n")] = '\0';
    return answer;
}

static void end_peer(void)
{
    kill(peer.id, SIGCONT);
    child_finish(&peer);
}

const char *peer_start(const char *python, const char *script)
{
    peer = child_start((const char *[]){python, script, NULL});
    atexit(end_peer);
    return ask("version");
}

void peer_set_up(const char *format, ...)
{
    char request[128] = "set_up ";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(request + strlen(request), sizeof request - strlen(request), format, arguments);
    va_end(arguments);
    if (peer.id)
        ask(request);
}

static double run_in_peer(const char *name, int steps)
{
    char request[128];
    snprintf(request, sizeof request, "run %s %d", name, steps);
    return strtod(ask(request), NULL);
}

struct variant in_peer(const char *name)
{
    return (struct variant){.run_elsewhere = peer.id ? run_in_peer : NULL, .name = name};
}
