#include "runtime/taint_map.h"

#include "core/arithmetic.h"

#include <string.h>

/* How far a region is divided to show that several later writes hide it together. Past this a
 * pending taint counts as visible, since nearly every one turns out clean. */
enum { MAX_PENDING_SPLITS = 256 };
enum { MAX_SPARE_MAPS = 64, MAX_SPARE_LAYERS = 16 };

/* A write. It hides what lies under it, so a clean one is kept while there is something to hide. */
struct layer {
    struct region region;
    struct taint *taint; /* holds a reference */
    bool is_overlaid;    /* a later layer overlaps it */
    bool has_absorbed;   /* it is clean, and has taken in the neighbours that it could */
};

struct taint_map {
    ARRAY(struct layer) layers; /* the oldest come first */
    /* The join of the first layers. Without it, a loop that adds a row and reads all rows would
     * make a quadratic number of joins. */
    struct taint *summary;
    uint32_t summarised;
    struct taint_map *next; /* while it is spare */
};

atomic_uint ot_taint_map_count;

/* They keep their first few layers' room. */
static struct taint_map *spare_maps;
static uint32_t spare_count;

static void set_summary(struct taint_map *map, struct taint *summary, uint32_t summarised)
{
    taint_retain(summary);
    ot_taint_release(map->summary);
    map->summary = summary;
    map->summarised = summarised;
}

void ot_taint_map_clear(taint_map_ref *ref)
{
    struct taint_map *map = *ref;
    if (!map)
        return;
    for (uint32_t i = 0; i < map->layers.count; i++)
        ot_taint_release(map->layers.items[i].taint);
    set_summary(map, NULL, 0);
    map->layers.count = 0;
    *ref = NULL;
    ot_taint_map_count--;
    if (spare_count < MAX_SPARE_MAPS && map->layers.capacity <= MAX_SPARE_LAYERS) {
        map->next = spare_maps;
        spare_maps = map;
        spare_count++;
    } else {
        ARRAY_RELEASE(map->layers);
        ot_free(map);
    }
}

/* Nearly always a map has one layer, which is used whole. Null if it is not so. */
static struct layer *only_layer_at(const struct taint_map *map, const struct region *region)
{
    struct layer *layer = map && map->layers.count == 1 ? map->layers.items : NULL;
    return layer && !layer->region.rank && !region->rank &&
                   layer->region.offset == region->offset && layer->region.run == region->run &&
                   taint_now(layer->taint)
               ? layer
               : NULL;
}

static bool hides_a_taint(const struct layer *layers, uint32_t count, const struct region *region)
{
    for (uint32_t i = 0; i < count; i++)
        if (layers[i].is_overlaid && taint_now(layers[i].taint) &&
            ot_regions_overlap(&layers[i].region, region))
            return true;
    return false;
}

/* Adds the other region, if the two have the same axes and their runs meet. */
static bool absorb(struct region *region, const struct region *other)
{
    int64_t start = max_i64(region->offset, other->offset);
    int64_t end = region->offset + region->run, other_end = other->offset + other->run;
    if (start > min_i64(end, other_end) || region->rank != other->rank ||
        memcmp(region->axes, other->axes, (size_t)region->rank * sizeof *region->axes) != 0)
        return false;
    region->offset = min_i64(region->offset, other->offset);
    region->run = max_i64(end, other_end) - region->offset;
    ot_region_merge_axes(region);
    return true;
}

/* The last layer is clean, and so can take in the clean ones just under it. Otherwise, once a
 * failed matrix had been overwritten by columns, each read would look at every element. Gives how
 * many layers are left. */
static uint32_t absorb_neighbours(struct layer *layers, uint32_t count)
{
    layers[count - 1].has_absorbed = true;
    for (uint32_t i = count - 1; i-- && !taint_now(layers[i].taint);) {
        if (!absorb(&layers[count - 1].region, &layers[i].region))
            continue;
        ot_taint_release(layers[i].taint);
        memmove(&layers[i], &layers[i + 1], (--count - i) * sizeof *layers);
        i = count - 1;
    }
    return count;
}

/* Drops the layers that no longer matter. Gives the map, or null. */
static struct taint_map *tidy(taint_map_ref *ref)
{
    struct taint_map *map = *ref;
    if (!map)
        return NULL;
    struct layer *layers = map->layers.items;
    uint32_t kept = 0, summarised = map->summarised;
    for (uint32_t i = 0; i < map->layers.count; i++) {
        bool is_clean = !taint_now(layers[i].taint);
        if (is_clean && !hides_a_taint(layers, kept, &layers[i].region)) {
            ot_taint_release(layers[i].taint);
            map->summarised -= i < summarised;
            continue;
        }
        if (kept++ != i)
            layers[kept - 1] = layers[i];
        if (is_clean && !layers[kept - 1].has_absorbed) {
            kept = absorb_neighbours(layers, kept);
            set_summary(map, NULL, summarised = 0);
        }
    }
    map->layers.count = kept;
    if (!kept)
        ot_taint_map_clear(ref);
    return *ref;
}

static void halve(const struct region *whole, struct region halves[2])
{
    halves[0] = halves[1] = *whole;
    if (!whole->rank) {
        halves[0].run /= 2;
        halves[1].run -= halves[0].run;
        halves[1].offset += halves[0].run;
        return;
    }
    halves[0].axes[0].count /= 2;
    halves[1].axes[0].count -= halves[0].axes[0].count;
    halves[1].offset += halves[0].axes[0].count * whole->axes[0].stride;
    for (struct region *half = halves; half < halves + 2; half++)
        if (half->axes[0].count == 1)
            memmove(half->axes, half->axes + 1, (size_t)--half->rank * sizeof *half->axes);
}

/* NOLINTBEGIN(misc-no-recursion): each level halves a region */

void ot_poison_region(unsigned char *memory, const struct region *region)
{
    if (!region->rank) {
        memset(memory + region->offset, UINT8_MAX, (size_t)region->run);
        return;
    }
    struct region halves[2];
    halve(region, halves);
    ot_poison_region(memory, &halves[0]);
    ot_poison_region(memory, &halves[1]);
}

/* Looks for the bytes of a layer that lie in a region and under no later layer. */
struct search {
    const struct region *wanted;
    int64_t splits_left;
    unsigned char *poisoned; /* unless null, all are found, and poisoned here */
};

/* No later layer outside the given range overlaps the piece. */
static bool find_visible(struct search *search, const struct region *piece,
                         const struct layer *later, const struct layer *end)
{
    if (!ot_regions_overlap(piece, search->wanted))
        return false;
    bool is_one_byte = !piece->rank && piece->run == 1;
    const struct layer *first = NULL, *last = NULL;
    for (const struct layer *layer = later; layer < end; layer++) {
        if (!ot_regions_overlap(&layer->region, piece))
            continue;
        if (is_one_byte || ot_region_covers(&layer->region, piece))
            return false;
        first = first ? first : layer;
        last = layer;
    }
    bool is_overlaid = first;
    later = is_overlaid ? first : end;
    end = is_overlaid ? last + 1 : end;
    if (!search->poisoned && (!is_overlaid || search->splits_left-- <= 0))
        return true;
    if (!is_overlaid && (is_one_byte || ot_region_covers(search->wanted, piece))) {
        ot_poison_region(search->poisoned, piece);
        return true;
    }
    struct region halves[2];
    halve(piece, halves);
    bool found = find_visible(search, &halves[0], later, end);
    return (found && !search->poisoned) || find_visible(search, &halves[1], later, end) || found;
}

/* NOLINTEND(misc-no-recursion) */

static bool is_visible(const struct taint_map *map, const struct layer *layer,
                       const struct region *wanted, unsigned char *poisoned)
{
    const struct layer *end = map->layers.items + map->layers.count;
    struct search search = {
        .wanted = wanted,
        .splits_left = layer->taint->state == TAINT_FAILED ? INT64_MAX : MAX_PENDING_SPLITS};
    search.poisoned = poisoned;
    const struct layer *first = layer->is_overlaid ? layer + 1 : end;
    for (const struct layer *later = first; later < end; later++)
        if (ot_region_covers(&later->region, wanted))
            return false;
    return find_visible(&search, &layer->region, first, end);
}

/* Whether the layer has a taint that a read of the region does not get. */
static bool is_missed(const struct taint_map *map, uint32_t index, const struct region *region)
{
    const struct layer *layer = &map->layers.items[index];
    return taint_now(layer->taint) && !is_visible(map, layer, region, NULL);
}

bool ot_taint_map_read(taint_map_ref *ref, const struct region *region, struct taint **taint)
{
    const struct layer *only = only_layer_at(*ref, region);
    *taint = only ? taint_now(only->taint) : NULL;
    struct taint_map *map = only ? NULL : tidy(ref);
    if (!map)
        return true;
    uint32_t prefix = 0;
    while (prefix < map->layers.count && !is_missed(map, prefix, region))
        prefix++;
    uint32_t first = prefix >= map->summarised ? map->summarised : 0;
    if (first)
        *taint = taint_now(map->summary);
    for (uint32_t i = first; i < map->layers.count; i++) {
        if ((i < prefix || (i > prefix && !is_missed(map, i, region))) &&
            !ot_taint_join(taint, map->layers.items[i].taint))
            return false;
        if (i && i + 1 == prefix)
            set_summary(map, *taint, prefix);
    }
    return true;
}

/* Takes the written bytes out of a region, if what is left is as simple as it was. */
static bool cut_out(struct region *region, const struct region *written)
{
    if (ot_region_covers(written, region)) {
        *region = (struct region){0};
        return true;
    }
    int64_t end = region->offset + region->run, written_end = written->offset + written->run;
    if (region->rank || written->rank || (written->offset > region->offset && written_end < end))
        return false;
    if (written->offset <= region->offset)
        region->offset = written_end;
    else
        end = written->offset;
    region->run = end - region->offset;
    return true;
}

static struct taint_map *add_map(taint_map_ref *ref)
{
    struct taint_map *map = spare_maps ? spare_maps : ot_alloc_zeroed(1, sizeof *map);
    *ref = map;
    if (spare_maps) {
        spare_maps = map->next;
        spare_count--;
    }
    ot_taint_map_count += map != NULL;
    return map;
}

bool ot_taint_map_write(taint_map_ref *ref, const struct region *region, struct taint *taint,
                        struct taint_list *replaced)
{
    struct taint_map *map = *ref;
    if (!map && !taint)
        return true;
    if (!(map || (map = add_map(ref))) || !ARRAY_RESERVE(map->layers, 1) ||
        (replaced && !ARRAY_RESERVE(replaced->taints, map->layers.count)))
        return false;
    struct layer *only = taint && replaced ? only_layer_at(map, region) : NULL;
    if (only) {
        replaced->taints.items[replaced->taints.count++] = only->taint;
        only->taint = taint_retain(taint);
        if (map->summarised)
            set_summary(map, NULL, 0);
        return true;
    }
    for (uint32_t i = 0; i < map->layers.count; i++) {
        struct layer *layer = &map->layers.items[i];
        if (!taint_now(layer->taint) || !ot_regions_overlap(&layer->region, region))
            continue;
        if (replaced)
            replaced->taints.items[replaced->taints.count++] = taint_retain(layer->taint);
        set_summary(map, NULL, 0);
        layer->is_overlaid |= !cut_out(&layer->region, region);
        if (!layer->region.run) {
            ot_taint_release(layer->taint);
            layer->taint = NULL;
        }
    }
    /* Otherwise a loop that rewrites one row of a tainted tensor would pile up clean layers. */
    for (uint32_t i = 0; i < map->layers.count; i++)
        if (!taint_now(map->layers.items[i].taint) &&
            ot_region_covers(region, &map->layers.items[i].region))
            map->layers.items[i].region = (struct region){0};
    map->layers.items[map->layers.count++] =
        (struct layer){.region = *region, .taint = taint_retain(taint)};
    if (map->layers.count > 1 || !taint)
        tidy(ref);
    return true;
}

void ot_taint_map_poison(taint_map_ref *ref, const struct region *region, unsigned char *memory)
{
    const struct taint_map *map = tidy(ref);
    for (uint32_t i = 0; map && i < map->layers.count; i++) {
        const struct layer *layer = &map->layers.items[i];
        if (layer->taint && layer->taint->state == TAINT_FAILED)
            is_visible(map, layer, region, memory);
    }
}
