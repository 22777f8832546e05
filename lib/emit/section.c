/* The compiler's back half, for one body: schedule, loops, rewrites, text. */
#include "emit/section.h"

#include "core/diagnostic.h"
#include "core/hash_table.h"
#include "core/settings.h"
#include "emit/kernel.h"
#include "loops/node_builder.h"

#include <string.h>

int ot_body_parameter_bytes(const struct body *body)
{
    int bytes = FIXED_PARAMETER_BYTES + 16 * (int)body->accesses.count;
    for (uint32_t i = 0; i < body->values.count; i++)
        if (body->values.items[i].kind == VALUE_SCALAR)
            bytes += (int)dtype_bytes(body->values.items[i].type);
    return bytes;
}

int ot_node_parameter_bytes(const struct node *node, const struct argument_body *arguments)
{
    int bytes = FIXED_PARAMETER_BYTES + (int)sizeof(int64_t); /* and its slot for faults */
    for (int i = 0; i < node->operand_count + node->result_count; i++)
        bytes += ot_body_parameter_bytes(&arguments[i].body) - FIXED_PARAMETER_BYTES;
    return bytes;
}

static bool tidy(struct loops *loops, const char *step)
{
    return ot_remove_dead_instructions(loops) &&
           (!ot_settings()->verify || ot_loops_verify(loops, step));
}

static bool rewrite(const struct schedule *schedule, struct loops *loops)
{
    if (!tidy(loops, "build") ||
        (schedule->splits_borders && !(ot_split_borders(loops) && tidy(loops, "split borders"))))
        return false;
    if (schedule->has_narrow_indices)
        ot_narrow_indices(loops);
    return true;
}

/* `described` is the schedule's text, where the target wants that. */
static bool finish(const struct target *target, const struct schedule *schedule,
                   struct text *described, struct loops *loops, struct section *section)
{
    if (!rewrite(schedule, loops) || !ot_emit_function(target, loops, section))
        return false;
    ot_name_by_hash(section->name, 's', section->source, strlen(section->source));
    section->groups = size_ceil_div(schedule->tasks, schedule->tasks_per_group);
    section->groups_vary = schedule->group_size > 1 || !size_is_constant(section->groups);
    section->is_small = schedule->is_small;
    if (target->form != KERNEL_SOURCE) {
        if (target->form == KERNEL_LOOPS)
            ot_loops_print(loops, described);
        ot_free(section->source);
        section->source = ot_text_take(described);
    }
    ARRAY_MOVE(section->parameters, loops->parameters);
    return section->source;
}

bool ot_generate_section(const struct target *target, const struct graph *graph,
                         const struct body *body, bool has_product, struct section *section)
{
    struct nest nest;
    struct schedule schedule = {0};
    struct loops loops = {0};
    struct text described = {0};
    int spare_bytes = target->parameter_bytes - ot_body_parameter_bytes(body);
    bool ok = ot_nest_init(&nest, target, graph, body, has_product) &&
              ot_choose_schedule(&nest, &schedule) &&
              ot_build_loops(&nest, &schedule, spare_bytes, &loops);
    if (ok && target->form == KERNEL_SCHEDULE)
        ot_schedule_print(&nest, &schedule, &described);
    if (ok && graph->sizes)
        section->order_of_sums = ot_order_of_sums(&nest, &schedule);
    ok = ok && finish(target, &schedule, &described, &loops, section);
    ot_text_release(&described);
    ot_loops_release(&loops);
    ot_schedule_release(&schedule);
    ot_nest_release(&nest);
    return ok;
}

bool ot_generate_node_section(const struct target *target, const struct graph *graph,
                              const struct node *node, const struct argument_body *arguments,
                              const struct algorithm_loops *algorithm, struct section *section)
{
    struct nest nest = {.target = target, .graph = graph, .rank = 1};
    struct schedule schedule = {.lanes = 1};
    struct loops loops = {0};
    struct text described = {0};
    struct node_builder builder = {.base = {.loops = &loops, .nest = &nest, .schedule = &schedule},
                                   .node = node,
                                   .arguments = arguments};
    builder.base.spare_bytes = target->parameter_bytes - ot_node_parameter_bytes(node, arguments);
    nest.elements = nest.sizes[0] = ot_largest_argument(graph, node);
    void *own = ot_alloc_zeroed(1, algorithm->own_bytes);
    if (!own)
        return false;
    struct chooser chooser = ot_start_choosing(&nest, &schedule);
    algorithm->choose(&chooser, node, own);
    if (graph->sizes) {
        algorithm->print(own, &described);
        section->order_of_sums = XXH3_64bits(ot_text_string(&described), described.bytes.count);
        ot_text_release(&described);
    }
    if (target->form == KERNEL_SCHEDULE) {
        ot_print_tasks(&schedule, &described);
        algorithm->print(own, &described);
    }
    bool ok = !ot_failed() && ot_build_node_loops(&builder, algorithm, own) &&
              finish(target, &schedule, &described, &loops, section);
    ot_text_release(&described);
    ot_loops_release(&loops);
    ot_free(own);
    return ok;
}

void ot_section_release(struct section *section)
{
    ot_free(section->source);
    ARRAY_RELEASE(section->parameters);
    ARRAY_RELEASE(section->helpers.uses);
}

void ot_name_by_hash(char name[KERNEL_NAME_BYTES], char prefix, const char *text, size_t length)
{
    XXH128_hash_t hash = XXH3_128bits(text, length);
    *name++ = prefix;
    for (int shift = 60; shift >= 0; shift -= 4) {
        *name++ = "0123456789abcdef"[hash.high64 >> shift & 15];
        *name++ = "0123456789abcdef"[hash.low64 >> shift & 15];
    }
    *name = '\0';
}
