#include "core/annotation.h"

#include "core/diagnostic.h"
#include "core/hash_table.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum { BUCKETS = 1 << 16, MAX_LABELS = 1 << 22, LABELS_PER_PAGE = 1 << 12 };
enum { NUMBERED_SITES = 1 << SITE_NUMBER_BITS };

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
static const struct label **pages[MAX_LABELS / LABELS_PER_PAGE + 1];
static uint32_t label_count = 1;

static const struct label *label_at(uint32_t number)
{
    return pages[number / LABELS_PER_PAGE][number % LABELS_PER_PAGE];
}

static uint32_t find(const struct label *label, uint32_t outer, uint64_t hash, bool is_annotation)
{
    for (; label; label = label->next)
        if (label->name_hash == hash && label->outer == outer &&
            label->is_annotation == is_annotation)
            return label->number;
    return 0;
}

/* A label that is too long loses its start, since the end tells it from its neighbours. */
static void join(char text[LABEL_BYTES], const char *outer, const char *name)
{
    size_t name_length = strlen(name), outer_length = strlen(outer);
    if (outer_length + name_length + sizeof "/" <= LABEL_BYTES) {
        snprintf(text, LABEL_BYTES, "%s%s%s", outer, *outer ? "/" : "", name);
        return;
    }
    size_t room = LABEL_BYTES - sizeof ".../";
    const char *name_end = name + (name_length > room ? name_length - room : 0);
    const char *outer_end = outer + outer_length - (room - strlen(name_end));
    bool keeps_outer = name_end == name;
    /* It starts at a whole UTF-8 character. */
    for (const char **start = keeps_outer ? &outer_end : &name_end; (**start & 0xc0) == 0x80;)
        ++*start;
    snprintf(text, LABEL_BYTES, "...%s%s%s", outer_end, keeps_outer ? "/" : "", name_end);
}

static struct label *make(uint32_t outer, const char *name, bool is_annotation)
{
    if (label_count > MAX_LABELS) {
        ot_fail_with_hint(FAIL_LIMIT, "use the same names again",
                          "the limit of %d different annotations is reached", MAX_LABELS);
        return NULL;
    }
    const struct label ***page = &pages[label_count / LABELS_PER_PAGE];
    if (!*page)
        *page = (const struct label **)ot_alloc(LABELS_PER_PAGE * sizeof(struct label *));
    char text[LABEL_BYTES];
    join(text, outer ? label_at(outer)->text : "", name);
    size_t bytes = strlen(text) + 1;
    struct label *label = *page ? ot_alloc(sizeof *label + bytes) : NULL;
    if (!label)
        return NULL;
    *label = (struct label){.number = label_count++,
                            .outer = outer,
                            .is_annotation = is_annotation,
                            .is_shown = is_annotation || ot_label_for_messages(outer)};
    memcpy(label->text, text, bytes);
    (*page)[label->number % LABELS_PER_PAGE] = label;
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
    return label ? label_at(label)->text : NULL;
}

const char *ot_label_for_messages(uint32_t label)
{
    return label && label_at(label)->is_shown ? label_at(label)->text : NULL;
}

/* An open-addressed set whose entries never change, so a site's place in it is its number. A
 * program touches a page of it for each of its call sites at most. */
static _Atomic call_site numbered_sites[NUMBERED_SITES];

call_site ot_site_with_wide_label(call_site site, uint32_t label)
{
    enum { MAX_PROBES = 256 };
    uint64_t start = XXH3_64bits(&site, sizeof site);
    for (uint64_t i = 0; site && i < MAX_PROBES; i++) {
        uint64_t number = (start + i) % NUMBERED_SITES;
        call_site found = numbered_sites[number];
        if (found == site ||
            (!found && (atomic_compare_exchange_strong(&numbered_sites[number], &found, site) ||
                        found == site)))
            return (call_site)WIDE_LABEL << SITE_LABEL_SHIFT |
                   (call_site)label << SITE_NUMBER_BITS | number;
    }
    return site;
}

call_site ot_numbered_site(uint32_t number)
{
    return numbered_sites[number];
}
