#include "core/place.h"

#include "core/annotation.h"
#include "core/symbols.h"

#include <stdio.h>
#include <string.h>

static const char *text_file = "";

void ot_site_set_text_file(const char *path)
{
    text_file = path;
}

void ot_site_locate(call_site site, struct place *place)
{
    *place = (struct place){"an unknown place", 0, ot_label_for_messages(site_label(site))};
    site = site_without_label(site);
    if (site & TEXT_SITE_BIT) {
        snprintf(place->file, sizeof place->file, "%s", text_file);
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
