#include "plan/instance.h"

#include "order/region.h"

#include <string.h>

static void *part_of(const struct plan *plan, enum plan_part part, uint32_t owner)
{
    switch (part) {
    case PART_BUFFERS:
        return plan->buffers.items;
    case PART_LAUNCHES:
        return plan->launches.items;
    case PART_PRODUCTS:
        return plan->products.items;
    case PART_STEPS:
        return plan->steps.items;
    case PART_ACCESSES:
        return plan->accesses.items;
    case PART_FLOW_VIEWS:
        return plan->flow.views.items;
    case PART_VALUES:
        return plan->launches.items[owner].values.items;
    case PART_PATCHES:
        return plan->launches.items[owner].patches.items;
    case PART_ARGUMENTS:
        break;
    }
    return plan->calls.items[owner].arguments.items;
}

static struct plan_field field_at(const struct plan *plan, enum plan_part part, uint32_t owner,
                                  const void *address, size_t bytes)
{
    ptrdiff_t position = (const char *)address - (const char *)part_of(plan, part, owner);
    return (struct plan_field){part, owner, (uint32_t)position, (uint32_t)bytes};
}

static void *address_of(const struct plan *plan, struct plan_field field)
{
    return (char *)part_of(plan, field.part, field.owner) + field.position;
}

static void store(void *field, size_t bytes, int64_t value)
{
    if (bytes == sizeof value)
        memcpy(field, &value, sizeof value);
    else
        memcpy(field, &(int32_t){(int32_t)value}, sizeof(int32_t));
}

bool ot_plan_set_size(struct plan *plan, enum plan_part part, uint32_t owner, void *field,
                      size_t bytes, struct size size)
{
    store(field, bytes, size_actual(size));
    if (size_is_constant(size))
        return true;
    size_keep(size);
    if (bytes < sizeof(int64_t) && !size_at_most(size, size_of(INT32_MAX)))
        size_fix(size);
    return ARRAY_PUSH(plan->fields,
                      (struct sized_field){field_at(plan, part, owner, field, bytes), size});
}

bool ot_plan_add_patch(struct plan *plan, struct value_patch patch, struct size offset)
{
    uint32_t owner = plan->launches.count - 1;
    struct plan_launch *launch = &plan->launches.items[owner];
    return ARRAY_PUSH(launch->patches, patch) &&
           PLAN_SET(plan, PART_PATCHES, owner,
                    launch->patches.items[launch->patches.count - 1].offset, offset);
}

static void set_region(struct region *region, int64_t element_bytes,
                       const struct sized_geometry *sized, const int64_t *values)
{
    struct geometry view = ot_sized_evaluate(sized, values);
    ot_region_of_view(region, element_bytes, view.offset, view.rank, view.shape, view.strides);
}

bool ot_plan_set_region(struct plan *plan, enum plan_part part, struct region *region,
                        int64_t element_bytes, const struct sized_geometry *geometry)
{
    set_region(region, element_bytes, geometry, NULL);
    bool is_constant = size_is_constant(geometry->offset);
    size_keep(geometry->offset);
    for (int axis = 0; axis < geometry->rank; axis++) {
        is_constant &=
            size_is_constant(geometry->shape[axis]) && size_is_constant(geometry->strides[axis]);
        size_keep(geometry->shape[axis]);
        size_keep(geometry->strides[axis]);
    }
    return is_constant ||
           ARRAY_PUSH(plan->regions,
                      (struct sized_region){field_at(plan, part, 0, region, (size_t)element_bytes),
                                            *geometry});
}

/* An instance is one block. With no block, this only counts its bytes. */
struct copier {
    char *block;
    size_t used;
};

static void copy_items(struct copier *copier, void *items_address, size_t bytes)
{
    void *items, *copy = copier->block ? copier->block + copier->used : NULL;
    copier->used += (size_t)round_up((int64_t)bytes, sizeof(int64_t));
    if (!copy || !bytes)
        return;
    memcpy((void *)&items, items_address, sizeof items);
    memcpy(copy, items, bytes);
    memcpy(items_address, (void *)&copy, sizeof copy);
}

#define COPY(copier, array) \
    copy_items(copier, (void *)&(array).items, (array).count * sizeof *(array).items)

static void copy_parts(struct copier *copier, struct plan *plan)
{
    COPY(copier, plan->buffers);
    COPY(copier, plan->launches);
    COPY(copier, plan->products);
    COPY(copier, plan->calls);
    COPY(copier, plan->steps);
    COPY(copier, plan->accesses);
    COPY(copier, plan->flow.views);
    for (uint32_t i = 0; i < plan->launches.count; i++) {
        COPY(copier, plan->launches.items[i].values);
        COPY(copier, plan->launches.items[i].patches);
    }
    for (uint32_t i = 0; i < plan->calls.count; i++)
        COPY(copier, plan->calls.items[i].arguments);
}

struct plan *ot_plan_instantiate(struct plan *plan, const int64_t *values)
{
    struct copier copier = {NULL, sizeof *plan};
    copy_parts(&copier, plan);
    struct plan *instance = ot_alloc(copier.used);
    if (!instance)
        return NULL;
    *instance = (struct plan){.references = 1, .origin = plan, .instance_bytes = copier.used};
    memcpy(instance, plan, offsetof(struct plan, references));
    copy_parts(&(struct copier){(char *)instance, sizeof *plan}, instance);
    for (uint32_t i = 0; i < plan->fields.count; i++) {
        const struct sized_field *sized = &plan->fields.items[i];
        store(address_of(instance, sized->field), sized->field.bytes,
              size_value(sized->size, values));
    }
    for (uint32_t i = 0; i < plan->regions.count; i++) {
        const struct sized_region *sized = &plan->regions.items[i];
        set_region(address_of(instance, sized->field), sized->field.bytes, &sized->geometry,
                   values);
    }
    return instance;
}
