/* Most of a kernel computes data. Only what can decide an address, or whether it is reached, is
 * run. */
#include "footprint/model.h"

enum { MAX_CELLS_OF_VARIABLE = 128 };

struct slice {
    struct kernel_model *model;
    bool loads_through_pointer; /* a needed load may read any variable that has escaped */
    bool needs_escaped;         /* a store through a pointer may change a needed variable */
    bool has_changed;
};

static void set(struct slice *slice, bool *flag, bool value)
{
    slice->has_changed |= value && !*flag;
    *flag |= value;
}

static bool visit(struct slice *slice, node_ref ref, bool is_used);

static bool mark(struct slice *slice, struct model_node *node, bool is_used, bool is_needed)
{
    node->is_used |= is_used;
    if (node->operation == DO_BLOCK) /* its jumps were visited before it was known to matter */
        set(slice, &node->is_needed, is_needed);
    node->is_needed |= is_used || is_needed;
    return is_used || is_needed;
}

/* An address that is only loaded from or stored to does not let its variable escape. */
static bool visit_address(struct slice *slice, node_ref ref, bool is_used)
{
    struct model_node *node = &slice->model->nodes.items[ref];
    switch (node->operation) {
    case DO_ADDRESS:
        return mark(slice, node, is_used, false);
    case DO_OFFSET:
        return mark(slice, node, is_used,
                    visit(slice, node->b, is_used) + visit_address(slice, node->a, is_used));
    case DO_SEQUENCE: {
        bool is_needed = visit_address(slice, node->b, is_used);
        return mark(slice, node, is_used, visit(slice, node->a, false) || is_needed);
    }
    default:
        return visit(slice, ref, is_used);
    }
}

static bool visit_source(struct slice *slice, node_ref address, unsigned spaces, bool is_used)
{
    struct variable *root = model_root(slice->model, address);
    is_used = is_used && (spaces & SPACE_PRIVATE);
    set(slice, root ? &root->is_needed : &slice->loads_through_pointer, is_used);
    return visit_address(slice, address, is_used || (spaces & SPACE_ARGUMENT));
}

static bool visit_store(struct slice *slice, const struct model_node *node, bool is_used)
{
    const struct variable *root = model_root(slice->model, node->a);
    bool is_kept =
        (node->spaces & SPACE_PRIVATE) && (root ? root->is_needed : slice->needs_escaped);
    bool is_needed = node->operation == DO_COPY
                         ? visit_source(slice, node->b, node->source_spaces, is_kept)
                         : visit(slice, node->b, is_used || is_kept);
    return visit_address(slice, node->a, is_kept || (node->spaces & SPACE_ARGUMENT)) || is_needed;
}

static bool visit_operands(struct slice *slice, const struct model_node *node, bool are_used)
{
    bool is_needed = visit(slice, node->c, are_used);
    is_needed |= visit(slice, node->b, are_used);
    return visit(slice, node->a, are_used) || is_needed;
}

/* Later nodes come first, so that one pass follows a whole chain of assignments. */
static bool visit_children(struct slice *slice, const struct model_node *node, bool is_used)
{
    struct kernel_model *model = slice->model;
    bool is_needed = false;
    switch (node->operation) {
    case DO_ADDRESS:
        set(slice, &model->variables.items[node->number].has_escaped, true);
        return false;
    case DO_UNKNOWN:
    case DO_ELSEWHERE:
        return visit_operands(slice, node, false);
    case DO_LOAD:
        return visit_source(slice, node->a, node->spaces, is_used);
    case DO_STORE:
    case DO_COPY:
        return visit_store(slice, node, is_used);
    case DO_TOUCH:
        return visit_operands(
            slice, node, (node->spaces & SPACE_ARGUMENT) || (node->spaces && slice->needs_escaped));
    case DO_PIXEL:
        return visit_operands(slice, node, true);
    case DO_SEQUENCE:
        is_needed = visit(slice, node->b, is_used);
        return visit(slice, node->a, false) || is_needed;
    case DO_IF:
        is_needed = visit(slice, node->c, false);
        is_needed |= visit(slice, node->b, false);
        return visit(slice, node->a, is_needed);
    case DO_BLOCK:
    case DO_LOOP:
        return visit(slice, node->a, false);
    case DO_JUMP:
        return model->nodes.items[node->number].is_needed;
    default:
        return visit_operands(slice, node, is_used);
    }
}

/* Gives whether the node must be run. */
static bool visit(struct slice *slice, node_ref ref, bool is_used)
{
    struct model_node *node = &slice->model->nodes.items[ref];
    return ref && mark(slice, node, is_used, visit_children(slice, node, is_used));
}

void ot_model_slice(struct kernel_model *model)
{
    struct slice slice = {.model = model};
    do {
        slice.has_changed = false;
        visit(&slice, model->body, false);
        for (uint32_t i = 0; i < model->variables.count; i++) {
            struct variable *variable = &model->variables.items[i];
            set(&slice, &variable->is_needed, variable->has_escaped && slice.loads_through_pointer);
            set(&slice, &slice.needs_escaped, variable->has_escaped && variable->is_needed);
        }
    } while (slice.has_changed);
    for (uint32_t i = 0; i < model->variables.count; i++) {
        struct variable *variable = &model->variables.items[i];
        uint32_t count = variable->bytes / variable->cell_bytes;
        variable->first_cell = model->cell_count;
        variable->cell_count = variable->is_needed && count <= MAX_CELLS_OF_VARIABLE ? count : 0;
        model->cell_count += variable->cell_count;
    }
}
