/* Where a call was made. Taking a site costs nothing; it is looked up only for a message. */
#ifndef OT_CORE_PLACE_H
#define OT_CORE_PLACE_H

#include <stdbool.h>
#include <stdint.h>

/* A return address, or a file's number and a line in it. File 0 has no name. A site of 0 is
 * unknown. Above either is a label: see annotation.h. */
typedef uint64_t call_site;

#define CALLER_SITE ((call_site)(uintptr_t)__builtin_return_address(0))
#define TEXT_SITE_BIT (UINT64_C(1) << 63)

/* The text of a place has room for a file, a line and a label. */
enum { FILE_NAME_BYTES = 304, LABEL_BYTES = 256, PLACE_BYTES = FILE_NAME_BYTES + LABEL_BYTES + 16 };
/* A label below WIDE_LABEL stands in the bits above the address. For any other, those bits hold
 * WIDE_LABEL, and the rest hold the label and a number that stands for the address. */
enum { SITE_LABEL_SHIFT = 48, WIDE_LABEL = (1 << 15) - 1, SITE_NUMBER_BITS = 18 };

struct place {
    char file[FILE_NAME_BYTES]; /* with no line table: the binary and an address in it */
    int line;                   /* 0 if unknown */
    const char *label;          /* or null */
};

/* Where a call came from, for messages. */
struct origin {
    call_site site;
    uint16_t op;
};

static inline call_site text_site(int line)
{
    return TEXT_SITE_BIT | (uint32_t)line;
}

/* In annotation.c. The first drops the label if it has no room to number the site. */
call_site ot_site_with_wide_label(call_site site, uint32_t label);
call_site ot_numbered_site(uint32_t number);

static inline call_site site_with_label(call_site site, uint32_t label)
{
    return __builtin_expect(label < WIDE_LABEL, true) ? site | (call_site)label << SITE_LABEL_SHIFT
                                                      : ot_site_with_wide_label(site, label);
}

static inline bool site_has_wide_label(call_site site)
{
    return site >> SITE_LABEL_SHIFT == WIDE_LABEL;
}

static inline uint32_t site_label(call_site site)
{
    return site_has_wide_label(site)
               ? (uint32_t)(site % (UINT64_C(1) << SITE_LABEL_SHIFT) >> SITE_NUMBER_BITS)
               : (uint32_t)(site >> SITE_LABEL_SHIFT) & WIDE_LABEL;
}

static inline call_site site_without_label(call_site site)
{
    return site_has_wide_label(site) ? ot_numbered_site(site % (1 << SITE_NUMBER_BITS))
                                     : site & ~((call_site)WIDE_LABEL << SITE_LABEL_SHIFT);
}

/* 0 if memory or the numbers of files have run out. Only the first is an error. */
call_site ot_source_site(const char *file, int line);

/* These never fail, and never set the thread's error. */
void ot_site_locate(call_site site, struct place *place);
void ot_place_describe(const struct place *place, char text[PLACE_BYTES]);
void ot_site_describe(call_site site, char text[PLACE_BYTES]);

#endif
