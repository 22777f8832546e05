/* Which device an id names, and which is the default. Nothing here opens one. */
#ifndef OT_DEVICE_CHOICE_H
#define OT_DEVICE_CHOICE_H

#include "core/backend.h"

enum { MAX_DEVICES = 256, DEVICE_ID_BYTES = 32 };

struct device_choice {
    const struct backend *backend;
    int ordinal, merit;
};

/* Finds the default device. The choice starts zeroed. */
bool ot_choose_device(struct device_choice *best);
/* Takes an id, or a back end's name for its best device. Unless `must_exist`, an id need not name a
 * device of this machine. */
bool ot_resolve_device(const char *id, bool must_exist, struct device_choice *choice);
void ot_write_device_id(const struct device_choice *choice, char id[DEVICE_ID_BYTES]);

#endif
