/* The compiler's back half, for one body: schedule, loops, rewrites, text. */
#include "emit/section.h"

#include "core/hash_table.h"
#include "core/settings.h"
#include "emit/kernel.h"
#include "loops/builder.h"

#include <string.h>

int ot_body_parameter_bytes(const struct body *body)
{
    int bytes = FIXED_PARAMETER_BYTES + 16 * (int)body->accesses.count;
    for (uint32_t i = 0; i < body->values.count; i++)
        if (body->values.items[i].kind == VALUE_SCALAR)
            bytes += (int)dtype_bytes(body->values.items[i].type);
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

static bool explain(const struct nest *nest, const struct schedule *schedule,
                    const struct loops *loops, struct section *section)
{
    struct text text = {0};
    if (nest->target->form == KERNEL_SCHEDULE)
        ot_schedule_print(nest, schedule, &text);
    else
        ot_loops_print(loops, &text);
    ot_free(section->source);
    section->source = ot_text_take(&text);
    return section->source;
}

bool ot_generate_section(const struct target *target, const struct graph *graph,
                         const struct body *body, const struct node *product,
                         struct section *section)
{
    struct nest nest;
    struct schedule schedule = {0};
    struct loops loops = {0};
    int spare_bytes = target->parameter_bytes - ot_body_parameter_bytes(body) -
                      (product ? PRODUCT_PARAMETER_BYTES : 0);
    bool ok = ot_nest_init(&nest, target, graph, body, product) &&
              ot_choose_schedule(&nest, &schedule) &&
              ot_build_loops(&nest, &schedule, spare_bytes, &loops) && rewrite(&schedule, &loops) &&
              ot_emit_function(target, &loops, section);
    if (ok) {
        ot_name_by_hash(section->name, 's', section->source, strlen(section->source));
        section->groups = size_ceil_div(schedule.tasks, schedule.tasks_per_group);
        section->groups_vary = schedule.group_size > 1 || !size_is_constant(section->groups);
        section->is_small = schedule.is_small;
        section->order_of_sums = graph->sizes ? ot_order_of_sums(&nest, &schedule) : 0;
        ok = target->form == KERNEL_SOURCE || explain(&nest, &schedule, &loops, section);
        ARRAY_MOVE(section->parameters, loops.parameters);
    }
    ot_loops_release(&loops);
    ot_schedule_release(&schedule);
    ot_nest_release(&nest);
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
