/* While bytes are mapped for writing no command may touch them, and while they are mapped for
 * reading none may write them. A command that is admitted before the unmap cannot follow it. */
#include "command.h"

struct open_mapping {
    uint32_t number;
    const struct storage *storage; /* only to compare: it may have gone */
    struct party map;
    struct region region;
};

void ot_close_mapping(struct storage *storage, uint32_t number)
{
    struct storage *home = home_of(storage);
    for (uint32_t i = home->open_mappings.count; i-- > 0;) {
        if (home->open_mappings.items[i].number == number) {
            home->open_mappings.items[i] = home->open_mappings.items[--home->open_mappings.count];
            return;
        }
    }
}

/* A buffer may be made on another's mapping, and its commands then rightly use that memory. */
static void check_use(const struct command *command, const struct use *use)
{
    const struct storage *home = home_of(use->storage);
    struct region moved;
    const struct region *region = region_at_home(use, &moved);
    for (uint32_t i = 0; i < home->open_mappings.count; i++) {
        const struct open_mapping *mapping = &home->open_mappings.items[i];
        if (!(use->writes || mapping->map.writes) ||
            (mapping->storage == home && use->storage != home) ||
            !ot_regions_overlap(&mapping->region, region))
            continue;
        struct race race = {.cause = CAUSE_STILL_MAPPED,
                            .earlier = mapping->map,
                            .later = party_of(command, use),
                            .storage = use->storage,
                            .earlier_region = mapping->region,
                            .later_region = use->region,
                            .serial = command->tick};
        race.earlier_region.offset -= use->storage->home_offset;
        ot_report_race(&race);
    }
}

static void open_mapping(const struct command *command, const struct use *use)
{
    struct region moved;
    (void)ARRAY_PUSH(home_of(use->storage)->open_mappings,
                     (struct open_mapping){command->mapping, use->storage, party_of(command, use),
                                           *region_at_home(use, &moved)});
}

/* The host's side of a transfer goes through the mapping, as that of a staging buffer does. */
void ot_check_open_mappings(const struct command *command)
{
    bool unmaps = command->call == CALL_UNMAP || command->call == CALL_SVM_UNMAP;
    for (uint32_t i = 0; i < command->uses.count; i++) {
        const struct use *use = &command->uses.items[i];
        if (unmaps)
            ot_close_mapping(use->storage, command->mapping);
        else if (command->mapping && !command->is_cancelled)
            open_mapping(command, use);
        else if (!command->mapping && use->assumption != ASSUMES_OBSERVED &&
                 (!use->is_by_pointer || command->call == CALL_SVM_FILL))
            check_use(command, use);
        else if (use->assumption == ASSUMES_OBSERVED && home_of(use->storage)->open_mappings.count)
            use->storage->is_contended = true;
    }
}
