/* A plan in symbols holds for a range of sizes, but is never run itself. It lists the numbers in it
 * that are expressions, and an instance is a copy that has their values for one call. */
#ifndef OT_PLAN_INSTANCE_H
#define OT_PLAN_INSTANCE_H

#include "plan/plan.h"

/* Sets an integer of 4 or 8 bytes that lies in one of the plan's arrays. `owner` is the launch or
 * the call, for the parts that belong to one. */
bool ot_plan_set_size(struct plan *plan, enum plan_part part, uint32_t owner, void *field,
                      size_t bytes, struct size size);
#define PLAN_SET(plan, part, owner, field, size) \
    ot_plan_set_size(plan, part, owner, &(field), sizeof(field), size)

/* The same for a region. */
bool ot_plan_set_region(struct plan *plan, enum plan_part part, struct region *region,
                        int64_t element_bytes, const struct sized_geometry *geometry);
/* Adds to the latest launch. */
bool ot_plan_add_patch(struct plan *plan, struct value_patch patch, struct size offset);

/* `values` are those of the plan's table. The instance shares the rest with the plan, which the
 * caller must retain for it. */
struct plan *ot_plan_instantiate(struct plan *plan, const int64_t *values);

#endif
