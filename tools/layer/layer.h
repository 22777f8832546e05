/* What all of the layer shares. One lock guards its whole state, and is never held over a call to
 * the driver, which may block or call back. */
#ifndef OT_LAYER_LAYER_H
#define OT_LAYER_LAYER_H

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include "core/diagnostic.h"
#include "page_guard.h"
#include "sites.h"

struct layer {
    cl_icd_dispatch next;
    const char *folder, *recording, *timeline; /* the last two may be null */
    bool repairs;
    bool lists_all;               /* no race adds order, as if each were suppressed */
    bool has_stopped;             /* memory ran out, so nothing more can be trusted */
    bool has_doubt;               /* the program may have order that the layer cannot see */
    unsigned worker;              /* this process's number among those that made a queue */
    ARRAY(cl_event) spent_events; /* released when the lock is dropped */
};

extern struct layer ot_layer;
/* How many of the program's callbacks the thread is in. It may then be a thread of the driver. */
extern _Thread_local unsigned ot_layer_callbacks;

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
/* Reads a file that the command has left for the layer. False if there is none. */
bool ot_channel_receive(const char *name, struct text *text);
bool ot_append_to_file(const char *path, const struct text *text, bool empties_first);
/* The path with this worker's number. The caller frees it. */
char *ot_output_path(const char *path);

#endif
