/* Finds the known name that a mistyped one was probably meant to be. */
#ifndef OT_FORMAT_NEAREST_H
#define OT_FORMAT_NEAREST_H

#include "format/source.h"

enum { NAME_MAX_BYTES = 255 };

struct nearest {
    struct span typed;
    const char *name; /* null until one comes near enough */
    int distance;
    char hint[NAME_MAX_BYTES + 32];
};

void ot_nearest_offer(struct nearest *nearest, const char *name);
/* Asks whether the nearest name was meant, or gives `otherwise`. */
const char *ot_nearest_hint(struct nearest *nearest, const char *otherwise);

#endif
