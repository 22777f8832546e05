#include "core/place.h"

#include "core/annotation.h"
#include "core/memory.h"
#include "core/symbols.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { FILE_SHIFT = 32, MAX_FILES = 1 << (SITE_LABEL_SHIFT - FILE_SHIFT) };

/* A name is never changed or freed once a site has its number, so reading one takes no lock. */
static const char *files[MAX_FILES];
static uint32_t file_count = 1;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

call_site ot_source_site(const char *file, int line)
{
    pthread_mutex_lock(&lock);
    uint32_t number = 1;
    while (number < file_count && strcmp(files[number], file) != 0)
        number++;
    if (number == file_count && number < MAX_FILES && (files[number] = ot_duplicate_string(file)))
        file_count++;
    bool is_known = number < file_count;
    pthread_mutex_unlock(&lock);
    return is_known ? text_site(line) | (call_site)number << FILE_SHIFT : 0;
}

void ot_site_locate(call_site site, struct place *place)
{
    *place = (struct place){"an unknown place", 0, ot_label_for_messages(site_label(site))};
    site = site_without_label(site);
    if (site & TEXT_SITE_BIT) {
        const char *file = files[(site >> FILE_SHIFT) % MAX_FILES];
        snprintf(place->file, sizeof place->file, "%s", file ? file : "");
        place->line = (int)(site & INT32_MAX);
    } else if (site) {
        /* A return address may belong to the next line; the byte before it is in the call. */
        struct source_frame frame;
        ot_look_up_code(site - 1, NULL, &frame, 1);
        memcpy(place->file, frame.file, sizeof place->file);
        place->line = frame.line;
    }
}

void ot_place_describe(const struct place *place, char text[PLACE_BYTES])
{
    if (place->line)
        snprintf(text, PLACE_BYTES, "%s:%d", place->file, place->line);
    else
        snprintf(text, PLACE_BYTES, "%s", place->file);
    size_t length = strlen(text);
    if (place->label)
        snprintf(text + length, PLACE_BYTES - length, " in '%s'", place->label);
}

void ot_site_describe(call_site site, char text[PLACE_BYTES])
{
    struct place place;
    ot_site_locate(site, &place);
    ot_place_describe(&place, text);
}
