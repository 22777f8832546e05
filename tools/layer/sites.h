/* In the layer, a call_site is the number of a whole stack, so that two calls of one wrapper are
 * two sites. A stack is looked up only for a message. */
#ifndef OT_LAYER_SITES_H
#define OT_LAYER_SITES_H

#include "core/memory.h"
#include "core/place.h"

#include <jansson.h>

/* Where the stack starts: a return address, and the frame that holds it, or 0 if none does. */
struct caller {
    uintptr_t address, frame;
};

#define PROGRAM_CALLER \
    ((struct caller){(uintptr_t)__builtin_return_address(0), (uintptr_t)__builtin_frame_address(0)})
#define PROGRAM_SITE ot_site_of(PROGRAM_CALLER)

enum { MAX_NATIVE_FRAMES = 40, MAX_PYTHON_FRAMES = 12 };

struct python_frame {
    const char *file, *function; /* kept for good */
    int64_t line;
};

/* Both start with the innermost frame. */
struct stack {
    uint32_t native_count, python_count;
    uintptr_t *natives; /* return addresses */
    struct python_frame *pythons;
};

/* In sites.c. */
void ot_sites_start(void);
/* Without the lock. */
call_site ot_site_of(struct caller caller);
/* With the lock, as are the rest. */
const struct stack *ot_stack_of(call_site site);

/* In python_frames.c. The first needs no lock, and the second must not have it. */
void ot_python_start(void);
uint32_t ot_python_frames(struct python_frame frames[MAX_PYTHON_FRAMES]);
/* Whether the address is in the interpreter's own code. */
bool ot_is_in_python(uintptr_t address);

/* In user_frames.c. Gives the user's own frames, innermost first, and in `through` the library's
 * frame that made the call, if one did. The caller takes both. */
json_t *ot_site_stack(call_site site, json_t **through);

#endif
