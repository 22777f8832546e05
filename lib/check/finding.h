/* A finding of any checker: the library's, the text format's or the OpenCL layer's. */
#ifndef OT_CHECK_FINDING_H
#define OT_CHECK_FINDING_H

#include "core/region.h"
#include "core/text.h"

#include <jansson.h>

/* NAME, its name for users, its severity, what it means. */
#define FINDING_KINDS(X)                                                                           \
    X(USE_AFTER_FREE, "use_after_free", ERROR, "A handle is used after it has been freed.")        \
    X(RACE, "race", ERROR, "Two accesses share a byte, one writes it, and nothing orders them.")   \
    X(POSSIBLE_RACE, "possible_race", WARNING, "A race, if an access is as wide as was assumed.")  \
    X(UNFLUSHED_WAIT, "unflushed_wait", WARNING, "The host waits for a queue that is unflushed.")  \
    X(UNRECORDED_EVENT, "unrecorded_event", WARNING, "An event is awaited before it is recorded.") \
    X(UNINITIALIZED_READ, "uninitialized_read", WARNING, "Elements are read but never written.")   \
    X(REDUNDANT_WAIT, "redundant_wait", NOTE, "A wait adds no order.")

enum finding_kind {
#define X(kind, name, severity, meaning) FINDING_##kind,
    FINDING_KINDS(X)
#undef X
        FINDING_KIND_COUNT
};

enum severity { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_NOTE, SEVERITY_COUNT };

struct finding_kind_info {
    const char *name;
    enum severity severity;
    const char *meaning;
};

extern const struct finding_kind_info ot_finding_kinds[];
extern const char *const ot_severity_names[];

struct finding_place {
    const char *file; /* with no line: a binary and an address in it. Null: there is no place. */
    int line;
};

/* It owns nothing. */
struct finding {
    enum finding_kind kind;
    struct finding_place place, other; /* of a race: the later access, and the earlier */
    const char *buffer;                /* or null */
    const char *message, *hint;        /* the message's further lines give details */
    int64_t count;                     /* of its repeats; 0 if they are not counted */
    json_t *details;                   /* further keys for its JSON, or null */
};

/* Null when memory has run out. */
json_t *ot_finding_to_json(const struct finding *finding);
/* The finding points into the object. False if that is no finding. */
bool ot_finding_from_json(json_t *object, struct finding *finding);

/* Empty if the object has no such text. */
static inline const char *text_in(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static inline json_int_t number_in(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

#endif
