/* Looks code addresses up in the symbols and line tables of the process's own binaries. */
#ifndef OT_CORE_SYMBOLS_H
#define OT_CORE_SYMBOLS_H

#include "core/place.h"

#include <stddef.h>

/* Either may be empty. */
struct code_place {
    char module[PLACE_BYTES];
    char symbol[PLACE_BYTES];
};

struct source_frame {
    char file[FILE_NAME_BYTES]; /* with no line table: the binary and an address in it */
    int line;                   /* 0 if unknown */
    const char *function;       /* of one that was inlined; otherwise empty */
};

/* Gives the address's line, and then the line of each call that was inlined there: at least 1 and
 * at most `room` frames. `code` may be null. It never fails, and never sets the thread's error. */
size_t ot_look_up_code(uintptr_t address, struct code_place *code, struct source_frame *frames,
                       size_t room);

#endif
