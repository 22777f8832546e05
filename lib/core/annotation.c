#include "core/annotation.h"

#include "core/hash_table.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_LABEL = 256, BUCKETS = 1024 };

/* Labels are never changed or freed, so looking one up takes no lock. */
struct label {
    const struct label *next;
    uint32_t number, outer;
    uint64_t name_hash;
    bool is_annotation, is_shown;
    char text[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const struct label *_Atomic buckets[BUCKETS];
static const struct label *labels[SITE_LABELS];
static uint32_t label_count = 1;

static uint32_t find(const struct label *label, uint32_t outer, uint64_t hash, bool is_annotation)
{
    for (; label; label = label->next)
        if (label->name_hash == hash && label->outer == outer &&
            label->is_annotation == is_annotation)
            return label->number;
    return 0;
}

static struct label *make(uint32_t outer, const char *name, bool is_annotation)
{
    char text[LONGEST_LABEL];
    snprintf(text, sizeof text, "%s%s%s", outer ? labels[outer]->text : "", outer ? "/" : "", name);
    size_t bytes = strlen(text) + 1;
    struct label *label = label_count < SITE_LABELS ? ot_try_alloc(sizeof *label + bytes) : NULL;
    if (!label)
        return NULL;
    *label = (struct label){.number = label_count++,
                            .outer = outer,
                            .is_annotation = is_annotation,
                            .is_shown = is_annotation || ot_label_for_messages(outer)};
    memcpy(label->text, text, bytes);
    labels[label->number] = label;
    return label;
}

uint32_t ot_label(uint32_t outer, const char *name, bool is_annotation)
{
    if (!*name)
        return outer;
    uint64_t hash = XXH3_64bits(name, strlen(name));
    const struct label *_Atomic *bucket = &buckets[(hash + outer) % BUCKETS];
    uint32_t number = find(*bucket, outer, hash, is_annotation);
    if (number)
        return number;
    pthread_mutex_lock(&lock);
    number = find(*bucket, outer, hash, is_annotation);
    struct label *label = number ? NULL : make(outer, name, is_annotation);
    if (label) {
        label->name_hash = hash;
        label->next = *bucket;
        *bucket = label;
        number = label->number;
    }
    pthread_mutex_unlock(&lock);
    return number ? number : outer;
}

const char *ot_label_text(uint32_t label)
{
    return label ? labels[label]->text : NULL;
}

const char *ot_label_for_messages(uint32_t label)
{
    return label && labels[label]->is_shown ? labels[label]->text : NULL;
}
