/* OPTRACE_SHAKE: delays streams by a seed, so that a missing wait gives a wrong result. */
#include "runtime/queue.h"

#include "core/hash_table.h"
#include "core/settings.h"

#include <errno.h>
#include <time.h>

enum { LONGEST_DELAY_NS = 8000000 };

struct delay {
    const struct backend *backend;
    struct backend_gate *gate;
    struct timespec length;
};

static void *wait_and_let_go(void *argument)
{
    struct delay *delay = argument;
    while (nanosleep(&delay->length, &delay->length) != 0 && errno == EINTR)
        continue;
    delay->backend->let_go(delay->gate);
    ot_free(delay);
    return NULL;
}

bool ot_shake(struct queue *queue)
{
    static _Atomic uint64_t draws;
    uint64_t draw = draws++;
    uint64_t bits = XXH3_64bits_withSeed(&draw, sizeof draw, ot_settings()->shake_seed);
    if (bits % 2)
        return true;
    struct delay *delay = ot_alloc(sizeof *delay);
    struct backend_gate *gate = delay ? queue->runtime->backend->hold(queue->backend_queue) : NULL;
    if (!gate) {
        ot_free(delay);
        return false;
    }
    *delay = (struct delay){
        queue->runtime->backend, gate, {.tv_nsec = (long)(bits / 2 % LONGEST_DELAY_NS)}};
    pthread_t thread;
    if (pthread_create(&thread, NULL, wait_and_let_go, delay) == 0)
        pthread_detach(thread);
    else
        wait_and_let_go(delay);
    return true;
}
