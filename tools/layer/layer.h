/* What all of the layer shares. One lock guards its whole state, and is never held over a call to
 * the driver, which may block or call back. */
#ifndef OT_LAYER_LAYER_H
#define OT_LAYER_LAYER_H

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include "core/diagnostic.h"

struct layer {
    cl_icd_dispatch next;
    const char *folder, *recording, *timeline; /* the last two may be null */
    bool repairs;
    bool has_stopped; /* memory ran out, so nothing more can be trusted */
    bool has_doubt;   /* the program may have order that the layer cannot see */
    unsigned worker;  /* this process's number among those that made a queue */
    uintptr_t loader_start, loader_bytes;
    ARRAY(cl_event) spent_events; /* released when the lock is dropped */
};

extern struct layer ot_layer;

/* In entry.c. */
void ot_layer_lock(void);
void ot_layer_unlock(void);
/* From now on no race is certain. The cause completes "the program ...". */
void ot_layer_doubt(const char *cause);

/* Each of these sets the entries that its file stands in for. */
void ot_hook_events(cl_icd_dispatch *table);
void ot_hook_images(cl_icd_dispatch *table);
void ot_hook_kernels(cl_icd_dispatch *table);
void ot_hook_memory(cl_icd_dispatch *table);
void ot_hook_queues(cl_icd_dispatch *table);
void ot_hook_svm(cl_icd_dispatch *table);
void ot_hook_transfers(cl_icd_dispatch *table);

/* In channel.c. Gives the file's number, or 0. */
unsigned ot_channel_send(const char *kind, const char *text);
void ot_channel_tell(const char *kind, const char *format, ...) PRINTF_LIKE(2, 3);
/* Gives the finding's count, which lives in its file, or null. */
uint64_t *ot_channel_send_finding(const char *json);
bool ot_append_to_file(const char *path, const struct text *text, bool empties_first);
/* The path with this worker's number. The caller frees it. */
char *ot_output_path(const char *path);

/* In caller.c. */
void ot_find_loader(const void *address_in_it);
call_site ot_site_beyond_loader(call_site site);

/* The place of the program's call. Most loaders jump to the layer, and leave no frame. */
#define PROGRAM_SITE                                             \
    (CALLER_SITE - ot_layer.loader_start < ot_layer.loader_bytes \
         ? ot_site_beyond_loader(CALLER_SITE)                    \
         : CALLER_SITE)

#endif
