/* The labels that annotation scopes give to calls. A label is a small number, which rides in the
 * unused bits of a call site, so whatever names a place can name its label too. */
#ifndef OT_CORE_ANNOTATION_H
#define OT_CORE_ANNOTATION_H

#include "core/place.h"

/* Gives the label "outer/name". 0 is none. After an error it gives `outer`.
 * Messages show a label only if some part of it was given by an annotation. */
uint32_t ot_label(uint32_t outer, const char *name, bool is_annotation);
/* These give null for none. The strings last as long as the process. */
const char *ot_label_text(uint32_t label);
const char *ot_label_for_messages(uint32_t label);

#endif
