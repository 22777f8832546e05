/* A thread's spare blocks of one small size, for the objects that every recorded op makes. */
#ifndef OT_CORE_RECYCLER_H
#define OT_CORE_RECYCLER_H

enum { RECYCLED_BYTES = 192 };

void *ot_recycler_take(void);
void ot_recycler_give(void *block);
void ot_recycler_leave_thread(void);

#endif
