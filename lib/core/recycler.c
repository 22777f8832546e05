#include "core/recycler.h"

_Thread_local struct recycler ot_recycler;

void ot_recycler_leave_thread(void)
{
    while (ot_recycler.first)
        ot_free(recycler_take());
}
