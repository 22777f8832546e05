#include "core/latch.h"

#include <sched.h>
#include <time.h>

enum { YIELDS = 32, NAP_NS = 50000 };

void ot_back_off(unsigned attempt)
{
    if (attempt < YIELDS)
        sched_yield();
    else
        nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
}
