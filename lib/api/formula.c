/* optrace_pointwise, optrace_reduce and optrace_scan: first the callbacks give a formula, then that
 * is applied.
 */
#include "api/formula.h"

#include "api/dump.h"
#include "core/hash_table.h"
#include "graph/combiner.h"

#include <pthread.h>
#include <string.h>

struct interned {
    struct formula formula;
    uint32_t references;
    XXH128_hash_t hash;
    UT_hash_handle hh;
};

/* The lock guards the table and the counts of references. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct interned *table;

static XXH128_hash_t hash_of(const struct formula *formula)
{
    const struct expression *parts[] = {&formula->element, &formula->combine};
    XXH128_hash_t hashes[2][2];
    for (int i = 0; i < 2; i++) {
        const struct expression *part = parts[i];
        hashes[i][0] =
            XXH3_128bits(part->steps.items, part->steps.count * sizeof *part->steps.items);
        hashes[i][1] = XXH3_128bits_withSeed(
            part->outputs.items, part->outputs.count * sizeof(uint32_t), part->input_count);
    }
    return XXH3_128bits_withSeed(hashes, sizeof hashes,
                                 (uint64_t)formula->axis << 32 | formula->op);
}

static void destroy(struct interned *entry)
{
    ot_expression_release(&entry->formula.element);
    ot_expression_release(&entry->formula.combine);
    ot_free(entry);
}

/* Takes the entry. */
static const struct formula *intern(struct interned *entry)
{
    struct interned *known;
    entry->hash = hash_of(&entry->formula);
    pthread_mutex_lock(&lock);
    HASH_FIND(hh, table, &entry->hash, sizeof entry->hash, known);
    if (!known) {
        HASH_ADD(hh, table, hash, sizeof entry->hash, entry);
        known = entry->hh.tbl ? entry : NULL;
    }
    if (known)
        known->references++;
    pthread_mutex_unlock(&lock);
    if (known != entry)
        destroy(entry);
    return known ? &known->formula : NULL;
}

const struct formula *ot_formula_make(const struct formula_definition *definition)
{
    struct interned *entry = ot_alloc_zeroed(1, sizeof *entry);
    if (!entry)
        return NULL;
    struct formula *formula = &entry->formula;
    formula->axis = definition->axis;
    formula->op = definition->scans ? OP_SCAN : definition->combine ? OP_REDUCE : OP_POINTWISE;
    int outputs = definition->outputs;
    if (ot_expression_make(&formula->element, definition->element, definition->config,
                           definition->inputs, outputs) &&
        (!definition->combine || ot_expression_make(&formula->combine, definition->combine,
                                                    definition->config, 2 * outputs, outputs)))
        return intern(entry);
    destroy(entry);
    return NULL;
}

const struct formula *ot_formula_retain(const struct formula *formula)
{
    pthread_mutex_lock(&lock);
    ((struct interned *)formula)->references++;
    pthread_mutex_unlock(&lock);
    return formula;
}

void ot_formula_release(const struct formula *formula)
{
    struct interned *entry = (struct interned *)formula;
    pthread_mutex_lock(&lock);
    bool is_last = --entry->references == 0;
    if (is_last)
        HASH_DEL(table, entry);
    pthread_mutex_unlock(&lock);
    if (is_last)
        destroy(entry);
}

/* A value that the formula has computed is handed out as it is, once. */
static bool is_own_tensor(const struct expression *expression, uint32_t output,
                          const struct tensor *value, const struct geometry *shape)
{
    uint32_t index = expression->outputs.items[output];
    for (uint32_t earlier = 0; earlier < output; earlier++)
        if (expression->outputs.items[earlier] == index)
            return false;
    return index >= expression->input_count && value->storage &&
           expression->steps.items[index - expression->input_count].op != OP_EXPR_INDEX &&
           ot_shapes_equal(&value->geometry, shape);
}

static bool compute_results(struct context *context, const struct formula *formula,
                            const optrace_tensor *inputs, optrace_tensor *results)
{
    const struct expression *element = &formula->element;
    struct geometry shape;
    if (!ot_expand_expression(context, element, inputs, &shape, results))
        return false;
    if (formula->combine.outputs.count)
        return ot_reduce_by_formula(context, formula, &shape, results);
    for (uint32_t i = 0; i < element->outputs.count && !ot_failed(); i++) {
        struct tensor *value = ot_handle_get(results[i].id, HANDLE_TENSOR, "result");
        if (!is_own_tensor(element, i, value, &shape))
            results[i] =
                handle_of(ot_converted(context, value, tensor_nominal_dtype(value), &shape));
    }
    return !ot_failed();
}

static void dump_accesses(struct context *context, const struct expression *element,
                          const optrace_tensor *inputs, optrace_tensor *results)
{
    struct input_use uses[MAX_FORMULA_ARGUMENTS];
    optrace_tensor reads[MAX_FORMULA_ARGUMENTS];
    size_t read_count = 0;
    ot_find_input_uses(element, uses);
    for (uint32_t i = 0; i < element->input_count; i++)
        if ((uses[i].in_place || uses[i].by_index) && tensor_of(inputs[i])->storage)
            reads[read_count++] = inputs[i];
    ot_dump_results(context, read_count, reads, element->outputs.count, results);
}

optrace_status ot_formula_apply(const struct formula *formula, call_site site,
                                const optrace_tensor *inputs, optrace_tensor *results)
{
    uint32_t count = formula->element.outputs.count, kept = 0;
    optrace_tensor made[MAX_FORMULA_ARGUMENTS];
    struct context *context = ot_call_begin(formula->op, site);
    struct placed_parameter placed = {"in", inputs, (int)formula->element.input_count, true};
    if (!ot_failed() && ot_check_tensors(placed.count, inputs, placed.name) &&
        (needs_no_placing(context) || ot_place_call(context, 1, &placed)) &&
        ot_owner_begin(context)) {
        if (compute_results(context, formula, inputs, made))
            for (; kept < count; kept++)
                ot_keep(context, made[kept].id);
        ot_owner_end(context);
    }
    if (context->dumps && context->call_depth == 1 && kept && !ot_failed())
        dump_accesses(context, &formula->element, inputs, made);
    if (context->observer && context->call_depth == 1)
        context->observer->see_formula(context, formula, inputs, made);
    bool ok = ot_call_end(context);
    for (uint32_t i = 0; i < count; i++) {
        if (!ok && i < kept)
            ot_free_handle(made[i].id, HANDLE_TENSOR, "result");
        results[i] = ok ? made[i] : (optrace_tensor){0};
    }
    return ot_call.status;
}

bool ot_check_formula_count(int count, int most, const char *parameter)
{
    if (count < 1)
        return ot_fail(FAIL_ARGUMENT, "%s is %d, but must be at least 1", parameter, count);
    return count <= most ||
           ot_fail(FAIL_LIMIT, "%s, %d, passes the limit of %d", parameter, count, most);
}

static bool check_definition(enum op op, const struct formula_definition *definition,
                             const optrace_tensor *inputs, const optrace_tensor *results)
{
    bool reduces = op != OP_POINTWISE;
    if (reduces ? !definition->combine : !definition->element)
        return ot_check_pointer(NULL, reduces ? "combine" : "formula");
    if (!ot_check_formula_count(definition->inputs, MAX_FORMULA_ARGUMENTS, "inputs") ||
        !ot_check_formula_count(definition->outputs,
                                reduces ? MAX_REDUCED_TOGETHER : MAX_FORMULA_ARGUMENTS,
                                "outputs") ||
        !ot_check_pointer(results, "out") || !ot_check_tensors(definition->inputs, inputs, "in"))
        return false;
    return definition->element || definition->inputs == definition->outputs ||
           ot_fail(FAIL_ARGUMENT, "'element' is NULL, so inputs, %d, must equal outputs, %d",
                   definition->inputs, definition->outputs);
}

/* The callbacks run before the call begins, so their own calls are the program's. */
static optrace_status make_and_apply(enum op op, call_site site,
                                     const struct formula_definition *definition,
                                     const optrace_tensor *inputs, optrace_tensor *results)
{
    const struct formula *formula = NULL;
    if (!ot_failed() && !fork_forbids(ot_ops[op].name)) {
        site = site_in_program(site);
        struct call_state before = blame_op(op, site);
        if (check_definition(op, definition, inputs, results))
            formula = ot_formula_make(definition);
        blame_call(before);
    }
    if (formula) {
        ot_formula_apply(formula, site, inputs, results);
        ot_formula_release(formula);
    } else if (results && definition->outputs > 0 && definition->outputs <= MAX_FORMULA_ARGUMENTS) {
        memset(results, 0, (size_t)definition->outputs * sizeof *results);
    }
    return ot_call.status;
}

optrace_status optrace_pointwise(optrace_formula *formula, int inputs, const optrace_tensor *in,
                                 int outputs, optrace_tensor *out, const void *config)
{
    struct formula_definition definition = {formula, NULL, config, inputs, outputs, 0, false};
    return make_and_apply(OP_POINTWISE, CALLER_SITE, &definition, in, out);
}

optrace_status optrace_reduce(optrace_formula *element, optrace_formula *combine, int axis,
                              int inputs, const optrace_tensor *in, int outputs,
                              optrace_tensor *out, const void *config)
{
    struct formula_definition definition = {element, combine, config, inputs, outputs, axis, false};
    return make_and_apply(OP_REDUCE, CALLER_SITE, &definition, in, out);
}

optrace_status optrace_scan(optrace_formula *element, optrace_formula *combine, int axis,
                            int inputs, const optrace_tensor *in, int outputs, optrace_tensor *out,
                            const void *config)
{
    struct formula_definition definition = {element, combine, config, inputs, outputs, axis, true};
    return make_and_apply(OP_SCAN, CALLER_SITE, &definition, in, out);
}
