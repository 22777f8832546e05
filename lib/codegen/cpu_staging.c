/* How a CPU's loops meet memory: tiles that are turned in private arrays, buffers that gather short
 * rows into whole lines, and fetching ahead. Access N has the array gN. */
#include "codegen/cpu_loops.h"

enum {
    PADDING = 16, /* for a vector that starts at the last element */
    LONGEST_BUFFERED_ROW = 4096,
    MOST_BUFFERS = 8,
    DRAINED_AT = 256,
    FEWEST_PREFETCHED = 1 << 18,
    NARROWEST_GAP = 64, /* between rows, that the hardware does not fetch across */
};

static int pitch(const struct cpu_loops *loops)
{
    return loops->tile_width + PADDING;
}

static const char *type_of(const struct cpu_loops *loops, uint32_t access)
{
    return ot_memory_type_name(ot_nest_dtype(loops->nest, access));
}

static struct phrase helper(struct cpu_loops *loops, const char *name, uint32_t access, int lanes)
{
    return ot_print_helper(
        loops->printer,
        (struct snippet_use){.name = name, .type = type_of(loops, access), .lanes = lanes});
}

static struct phrase drain_helper(struct cpu_loops *loops, uint32_t access)
{
    helper(loops, "store_past_cache", access, PADDING);
    return helper(loops, "drain", access, PADDING);
}

/* Only whole lines can pass the cache. Rows that follow one another make them, in a buffer. */
static bool wants_buffer(const struct cpu_loops *loops, uint32_t index)
{
    const struct nest *nest = loops->nest;
    const struct nest_access *access = &nest->accesses[index];
    int64_t longest = nest->reduced ? LONGEST_BUFFERED_ROW : SHORTEST_ALIGNED_ROW - 1, dense = 1;
    if (!access->is_stored || !ot_nest_passes_cache(nest, index) || nest->lane_axis ||
        nest->reduced > 1 || loops->in_stretches || loops->tiled_axis >= 0 ||
        nest->sizes[0] > longest || (nest->lanes == PADDING && ot_nest_is_aligned(nest, index)))
        return false;
    for (int axis = 0; axis < nest->rank; dense *= nest->sizes[axis++])
        if (access->strides[axis] != dense)
            return false;
    return true;
}

void ot_declare_staging(struct cpu_loops *loops)
{
    struct nest *nest = loops->nest;
    int buffers = 0;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++) {
        struct nest_access *access = &nest->accesses[i];
        struct phrase in_tile = ot_phrase("g%u + (i%d - corner) * %d + (i%d - begin)", i,
                                          loops->tiled_axis, pitch(loops), nest->lane_axis);
        int length = 0;
        if (ot_cpu_tiles_load(loops, i)) {
            access->loaded_from = in_tile;
            length = loops->tile_height * pitch(loops);
        }
        if (ot_cpu_tiles_store(loops, i)) {
            access->stored_to = in_tile;
            length = loops->tile_height * pitch(loops);
        } else if (wants_buffer(loops, i) && buffers++ < MOST_BUFFERS) {
            ot_print_line(loops->printer, "long filled%u = 0;", i);
            access->stored_to = ot_phrase("g%u + filled%u + i0", i, i);
            length = DRAINED_AT + LONGEST_BUFFERED_ROW + PADDING;
        }
        if (length)
            ot_print_line(loops->printer, "%s g%u[%d] ALIGNED;", type_of(loops, i), i, length);
    }
}

static void open_corner(struct cpu_loops *loops)
{
    ot_print_open(loops->printer, "/* At the corner. */");
    ot_print_line(loops->printer, "long i%d = begin, i%d = corner;", loops->nest->lane_axis,
                  loops->tiled_axis);
}

void ot_fill_tiles(struct cpu_loops *loops)
{
    struct nest *nest = loops->nest;
    open_corner(loops);
    for (uint32_t i = 0; i < nest->body->accesses.count; i++) {
        if (!ot_cpu_tiles_load(loops, i))
            continue;
        helper(loops, "turn", i, 1);
        struct text address = ot_nest_address(nest, i);
        ot_print_line(loops->printer, "%s(g%u, %d, %s, %s, end - begin, %s - begin, height);",
                      helper(loops, "turn_in", i, 1).string, i, pitch(loops),
                      ot_text_string(&address),
                      nest->accesses[i].stride_names[nest->lane_axis].string,
                      nest->size_names[nest->lane_axis].string);
        ot_nest_release_address(nest, &address);
        /* A lane that does not exist repeats the last one, as in a load. */
        const char *type = type_of(loops, i);
        ot_print_line(loops->printer,
                      "ROLLED for (%s *at = g%u + end - begin; at < g%u + height * %d; at += %d)",
                      type, i, i, pitch(loops), pitch(loops));
        ot_print_line(loops->printer, "    STORE(%s, %d, (%s%d)at[-1], at)", type, PADDING, type,
                      PADDING);
    }
    ot_nest_close(nest);
}

static void store_tile(struct cpu_loops *loops, uint32_t access, const char *address)
{
    open_corner(loops);
    ot_print_line(loops->printer, "%s runs[%d] ALIGNED;", type_of(loops, access),
                  loops->tile_height * pitch(loops));
    helper(loops, "turn", access, 1);
    ot_print_line(loops->printer, "%s(runs, g%u, %d, end - begin, height);",
                  helper(loops, "turn_out", access, 1).string, access, pitch(loops));
    ot_print_line(loops->printer, "%s(runs, (end - begin) * height, %s, true, %s);",
                  drain_helper(loops, access).string, address,
                  ot_nest_passes_cache(loops->nest, access) ? "true" : "false");
    ot_nest_close(loops->nest);
}

static void store_buffer(struct cpu_loops *loops, uint32_t access, const char *address)
{
    ot_print_line(loops->printer, "i0 = end; filled%u += end;", access);
    ot_print_open(loops->printer, "if (filled%u >= %d || task + 1 == last)", access, DRAINED_AT);
    ot_print_line(loops->printer,
                  "filled%u = %s(g%u, filled%u, %s - filled%u, task + 1 == last, true);", access,
                  drain_helper(loops, access).string, access, access, address, access);
    ot_nest_close(loops->nest);
}

void ot_store_staged(struct cpu_loops *loops)
{
    struct nest *nest = loops->nest;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++) {
        if (!*nest->accesses[i].stored_to.string)
            continue;
        struct text address = ot_nest_address(nest, i);
        (loops->tiled_axis >= 0 ? store_tile : store_buffer)(loops, i, ot_text_string(&address));
        ot_nest_release_address(nest, &address);
    }
}

/* The axis that steps on after a sweep, or -1 if the next sweep goes on where this one ends. */
static int next_axis(const struct cpu_loops *loops)
{
    const struct nest *nest = loops->nest;
    uint32_t others = ((1U << nest->rank) - 1) & ~(1U << nest->lane_axis);
    if (loops->tiled_axis >= 0)
        return loops->tiled_axis;
    if (nest->reduced & others)
        return __builtin_ctz(nest->reduced & others);
    return others && !loops->in_stretches ? __builtin_ctz(others) : -1;
}

static bool is_streamed(const struct nest *nest, uint32_t access)
{
    return nest->body->accesses.items[access].is_loaded &&
           !*nest->accesses[access].loaded_from.string &&
           nest->accesses[access].strides[nest->lane_axis] == 1;
}

/* Whether it is the foremost of a stencil's views, which alone has to wait for memory. */
static bool leads_others(const struct nest *nest, uint32_t access)
{
    const struct body_access *all = nest->body->accesses.items;
    bool leads = false;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++) {
        if (all[i].storage != all[access].storage || !is_streamed(nest, i))
            continue;
        if (all[i].layout.offset > all[access].layout.offset)
            return false;
        leads |= all[access].layout.offset - all[i].layout.offset > NARROWEST_GAP;
    }
    return leads;
}

static const char *rows_ahead(const struct cpu_loops *loops)
{
    if (loops->tiled_axis >= 0)
        return "2";
    return loops->in_stretches ? "(end - begin < 2048 ? 3 : 1)" : "1";
}

/* The hardware fetches ahead only within a page, and not while a later pass works on a row that is
 * in the cache. */
void ot_print_prefetches(struct cpu_loops *loops)
{
    struct nest *nest = loops->nest;
    const struct body *body = nest->body;
    int axis = next_axis(loops);
    bool is_rereading =
        loops->by_rows && nest->passes > 1 && nest->reduced == 1U << nest->lane_axis;
    if (nest->lane_count || has_shape(loops->printer, LOOP_CACHED) ||
        (body->elements < FEWEST_PREFETCHED && !has_shape(loops->printer, LOOP_LARGE)) ||
        (is_rereading && loops->pass != 1))
        return;
    for (uint32_t i = 0; i < body->accesses.count; i++) {
        const struct nest_access *access = &nest->accesses[i];
        if (!is_streamed(nest, i))
            continue;
        bool jumps = axis >= 0 && access->strides[axis] &&
                     (is_rereading || loops->in_stretches ||
                      access->strides[axis] > nest->sizes[nest->lane_axis] + NARROWEST_GAP);
        struct text address = ot_nest_address(nest, i);
        if (jumps)
            ot_print_line(loops->printer, "%s(%s + %s * %s);",
                          is_rereading ? "PREFETCH" : "PREFETCH_FAR", ot_text_string(&address),
                          rows_ahead(loops), access->stride_names[axis].string);
        else if (leads_others(nest, i))
            ot_nest_prefetch_run(nest, ot_text_string(&address), ot_nest_dtype(nest, i));
        ot_nest_release_address(nest, &address);
    }
}
