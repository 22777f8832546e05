/* Every argument that is no buffer goes in one struct, because a driver spends time on each
 * argument of each launch. */
#include "emit/kernel.h"

#include "emit/types.h"
#include "plan/instance.h"

#include <string.h>

/* Below this many sections, handing them to several threads costs a CPU more than it saves. */
enum { FEWEST_SIDE_BY_SIDE = 96 };

enum { USUAL_SOURCE_BYTES = 6000, MAX_LIST_SECTIONS = 24 };

static int argument_bytes(const struct parameter *argument)
{
    return argument->kind == PARAMETER_BUFFER ? 8
                                              : (int)dtype_bytes(dtype_computed(argument->dtype));
}

static bool same_argument(const struct parameter *a, const struct parameter *b)
{
    return a->kind == b->kind && a->source == b->source && a->dtype == b->dtype &&
           size_equal(a->value, b->value);
}

/* `twin` is the argument that an earlier call of the same section has in this place. */
static uint32_t find_argument(const struct kernel_sections *sections,
                              const struct parameter *wanted, uint32_t twin)
{
    const struct parameter *arguments = sections->arguments.items;
    if (sections->is_list && !wanted->written)
        return NO_INDEX;
    if (wanted->kind == PARAMETER_SIZE)
        return twin;
    for (uint32_t i = 0; i < sections->arguments.count; i++)
        if (same_argument(&arguments[i], wanted))
            return i;
    return NO_INDEX;
}

/* Where the arguments of the first of `count` sections with this name begin, or NO_INDEX. */
static uint32_t find_twin(const struct kernel_sections *sections, uint32_t count, const char *name)
{
    uint32_t first = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (strcmp(sections->list.items[i]->name, name) == 0)
            return first;
        first += sections->list.items[i]->parameters.count;
    }
    return NO_INDEX;
}

/* Twins share all their sizes or none, so that few kernels differ only by what happens to be equal.
 */
static bool has_sizes_of(const struct kernel_sections *sections, uint32_t twin,
                         const struct section *section)
{
    for (uint32_t i = 0; i < section->parameters.count; i++)
        if (section->parameters.items[i].kind == PARAMETER_SIZE &&
            !same_argument(&sections->arguments.items[sections->argument_of.items[twin + i]],
                           &section->parameters.items[i]))
            return false;
    return true;
}

static bool add_border(struct kernel_sections *sections, const struct section *section)
{
    struct parameter border = {
        .kind = PARAMETER_SIZE, .dtype = OPTRACE_I32, .value = sections->groups};
    bool is_argument = (section->groups_vary || sections->is_list || sections->is_chain ||
                        !size_is_constant(sections->groups)) &&
                       sections->list.count;
    sections->groups = size_add(sections->groups, section->groups);
    sections->parameter_bytes += is_argument ? argument_bytes(&border) : 0;
    return ARRAY_PUSH(sections->border_of, is_argument ? sections->arguments.count : NO_INDEX) &&
           (!is_argument || ARRAY_PUSH(sections->arguments, border));
}

bool ot_kernel_add_section(struct kernel_sections *sections, const struct section *section)
{
    uint32_t twin = find_twin(sections, sections->list.count, section->name);
    sections->distinct += twin == NO_INDEX;
    if (sections->list.count == 0)
        sections->parameter_bytes = FIXED_PARAMETER_BYTES;
    if (twin != NO_INDEX && !has_sizes_of(sections, twin, section))
        twin = NO_INDEX;
    if (!add_border(sections, section))
        return false;
    for (uint32_t i = 0; i < section->parameters.count; i++) {
        const struct parameter *parameter = &section->parameters.items[i];
        uint32_t argument = find_argument(
            sections, parameter, twin == NO_INDEX ? twin : sections->argument_of.items[twin + i]);
        if (argument == NO_INDEX) {
            argument = sections->arguments.count;
            sections->parameter_bytes += argument_bytes(parameter);
            if (!ARRAY_PUSH(sections->arguments, *parameter))
                return false;
        }
        sections->arguments.items[argument].written |= parameter->written;
        if (!ARRAY_PUSH(sections->argument_of, argument))
            return false;
    }
    return ARRAY_PUSH(sections->list, section);
}

uint32_t ot_list_capacity(const struct target *target, const struct section *section)
{
    int bytes = sizeof(int32_t);
    for (uint32_t i = 0; i < section->parameters.count; i++)
        bytes += argument_bytes(&section->parameters.items[i]);
    return (uint32_t)min_i64((target->parameter_bytes - FIXED_PARAMETER_BYTES) / bytes,
                             MAX_LIST_SECTIONS);
}

bool ot_kernel_pad_list(const struct target *target, struct kernel_sections *sections)
{
    struct size groups = sections->groups;
    const struct section *first = sections->list.items[0];
    while (sections->list.count < ot_list_capacity(target, first)) {
        if (!ot_kernel_add_section(sections, first))
            return false;
        sections->groups = groups;
    }
    return true;
}

/* Adds the border after the last section. */
bool ot_kernel_end_chain(struct kernel_sections *sections)
{
    return add_border(sections, &(struct section){.groups = size_of(0)});
}

void ot_kernel_sections_release(struct kernel_sections *sections)
{
    ARRAY_RELEASE(sections->list);
    ARRAY_RELEASE(sections->arguments);
    ARRAY_RELEASE(sections->argument_of);
    ARRAY_RELEASE(sections->border_of);
    *sections = (struct kernel_sections){0};
}

static bool add_value(struct plan *plan, const struct parameter *argument)
{
    struct plan_launch *launch = latest_launch(plan);
    uint32_t bytes = (uint32_t)argument_bytes(argument), position = launch->values.count;
    if (!ARRAY_RESERVE(launch->values, bytes + 8))
        return false;
    memset(launch->values.items + position, 0, bytes + 8);
    launch->values.count += bytes;
    if (argument->kind == PARAMETER_SIZE || argument->is_fixed)
        return ot_plan_set_size(plan, PART_VALUES, plan->launches.count - 1,
                                launch->values.items + position, bytes, argument->value);
    struct value_patch patch = {position,         argument->kind == PARAMETER_OFFSET,
                                argument->source, 0,
                                argument->from,   argument->dtype};
    return ot_plan_add_patch(plan, patch, argument->value);
}

/* The widest come first, so that only the end of the struct needs padding. That is spelled out as
 * members, because Mesa's rusticl leaves implicit padding out of an argument's size. */
static bool lay_out_values(const struct kernel_sections *sections, struct plan *plan,
                           struct text *members)
{
    struct plan_launch *launch = latest_launch(plan);
    uint32_t alignment = 1;
    for (int bytes = 8; bytes > 0; bytes /= 2) {
        for (uint32_t i = 0; i < sections->arguments.count; i++) {
            const struct parameter *argument = &sections->arguments.items[i];
            if (argument->kind == PARAMETER_BUFFER || argument_bytes(argument) != bytes)
                continue;
            alignment = (uint32_t)max_i64(alignment, bytes);
            ot_text_printf(members, " %s a%u;", ot_parameter_type_name(argument), i);
            if (!add_value(plan, argument))
                return false;
        }
    }
    for (; launch->values.count % alignment; launch->values.count++)
        ot_text_printf(members, " uchar padding%u;", launch->values.count % alignment);
    return true;
}

static bool list_buffers(const struct kernel_sections *sections, struct plan_launch *launch,
                         struct text *parameters)
{
    for (uint32_t i = 0; i < sections->arguments.count; i++) {
        const struct parameter *argument = &sections->arguments.items[i];
        if (argument->kind != PARAMETER_BUFFER)
            continue;
        ot_text_printf(parameters, "%sGLOBAL %s%s *a%u", launch->buffers.count ? ", " : "",
                       argument->written ? "" : "const ", ot_parameter_type_name(argument), i);
        if (!ARRAY_PUSH(launch->buffers, argument->source))
            return false;
    }
    if (launch->indexing_call != NO_INDEX)
        ot_text_add(parameters, ", GLOBAL long *fault");
    launch->is_chain = sections->is_chain;
    if (launch->is_chain)
        ot_text_add(parameters, ", volatile GLOBAL int *progress");
    return true;
}

/* The first group of a section, which is group `number`. */
static void print_border(const struct kernel_sections *sections, uint32_t index, uint32_t number,
                         struct text *calls)
{
    uint32_t argument = sections->border_of.items[index];
    ot_text_printf(calls, argument == NO_INDEX ? "%u" : "v.a%u",
                   argument == NO_INDEX ? number : argument);
}

/* A kernel may call one section a hundred times, and inlining them all would compile slowly. But
   PoCL gives wrong results where a function that is kept apart has a barrier. */
static bool inlines_sections(const struct target *target, const struct kernel_sections *sections)
{
    for (uint32_t i = 0; target->dialect != DIALECT_CUDA && i < sections->list.count; i++)
        if (sections->list.items[i]->shared_bytes)
            return true;
    return target->loops == LOOPS_GPU && sections->list.count == 1;
}

static void declare_shared_memory(const struct kernel_sections *sections, struct text *calls)
{
    uint32_t bytes = 0;
    for (uint32_t i = 0; i < sections->list.count; i++)
        bytes = (uint32_t)max_i64(bytes, sections->list.items[i]->shared_bytes);
    if (bytes)
        ot_text_printf(calls, "    SHARED long scratch[%u];\n", (bytes + 7) / 8);
}

/* Prints all but the group's number, and gives the next section's arguments. */
static const uint32_t *start_call(const struct section *section, const uint32_t *argument,
                                  bool inlines, struct text *calls)
{
    ot_text_printf(calls, "%s%s(", section->name, inlines ? "_inline" : "");
    for (uint32_t k = 0; k < section->parameters.count; k++)
        ot_text_printf(calls,
                       section->parameters.items[k].kind == PARAMETER_BUFFER ? "a%u, " : "v.a%u, ",
                       *argument++);
    ot_text_printf(calls, "%s%s", section->may_fault ? "fault, " : "",
                   section->shared_bytes ? "scratch, " : "");
    return argument;
}

static void print_chain(const struct kernel_sections *sections, struct text *calls)
{
    uint32_t count = sections->list.count;
    ot_text_add(calls, "    int borders[] = {0");
    for (uint32_t i = 1; i <= count; i++)
        ot_text_printf(calls, ", v.a%u", sections->border_of.items[i]);
    ot_text_printf(calls,
                   "};\n    struct ot_claim claim = {0, 0, 0};\n"
                   "    while (ot_claim_groups(progress, borders, %u, &claim))\n"
                   "        ROLLED for (int group = claim.first; group < claim.first + "
                   "claim.count; group++)\n",
                   count);
    const uint32_t *argument = sections->argument_of.items;
    for (uint32_t i = 0; i < count; i++) {
        ot_text_printf(calls, "            %sif (claim.section == %u) ", i ? "else " : "", i);
        argument = start_call(sections->list.items[i], argument, false, calls);
        ot_text_add(calls, "group);\n");
    }
}

static void print_calls(const struct kernel_sections *sections, bool is_serial, bool inlines,
                        struct text *calls)
{
    uint32_t end = 0, count = sections->list.count;
    declare_shared_memory(sections, calls);
    const uint32_t *argument = sections->argument_of.items;
    for (uint32_t i = 0; i < count; i++) {
        const struct section *section = sections->list.items[i];
        uint32_t first = end;
        end += (uint32_t)size_actual(section->groups);
        ot_text_add(calls, i && !is_serial ? "    else " : "    ");
        if (i + 1 < count && !is_serial) {
            ot_text_add(calls, "if (GROUP < ");
            print_border(sections, i + 1, end, calls);
            ot_text_add(calls, ") ");
        }
        argument = start_call(section, argument, inlines, calls);
        ot_text_add(calls, "GROUP");
        if (i && !is_serial) {
            ot_text_add(calls, " - ");
            print_border(sections, i, first, calls);
        }
        ot_text_add(calls, ");\n");
    }
}

static bool runs_serially(const struct target *target, const struct kernel_sections *sections)
{
    for (uint32_t i = 0; i < sections->list.count; i++)
        if (!size_is(sections->list.items[i]->groups, 1))
            return false;
    return target->loops == LOOPS_CPU && !sections->is_list && sections->list.count > 1 &&
           sections->list.count < FEWEST_SIDE_BY_SIDE;
}

bool ot_assemble_kernel(const struct target *target, const struct kernel_sections *sections,
                        bool is_serial, struct plan_kernel *kernel, struct plan *plan)
{
    struct plan_launch *launch = latest_launch(plan);
    is_serial = is_serial || runs_serially(target, sections);
    struct text source = {0}, members = {0}, parameters = {0}, calls = {0}, whole = {0};
    launch->group_size = target->loops == LOOPS_CPU ? 1 : GPU_GROUP_SIZE;
    struct size groups = sections->is_chain ? size_of(target->compute_units)
                         : is_serial        ? size_of(1)
                                            : sections->groups;
    bool ok = lay_out_values(sections, plan, &members) &&
              list_buffers(sections, launch, &parameters) &&
              PLAN_SET(plan, PART_LAUNCHES, 0, launch->groups, groups);
    if (sections->is_chain)
        print_chain(sections, &calls);
    else
        print_calls(sections, is_serial, inlines_sections(target, sections), &calls);
    if (target->limits_loops)
        ot_text_add(&calls, "    " LOOP_WATCH_CHECK "\n");

    /* The calls hold the hashes of the sections, and those name their helpers. */
    ot_text_printf(&whole, "%s %d %u%s%s%s", ot_snippets_digest, target->dialect,
                   launch->group_size, ot_text_string(&members), ot_text_string(&parameters),
                   ot_text_string(&calls));
    ot_name_by_hash(kernel->name, 'k', ot_text_string(&whole), whole.bytes.count);
    if (launch->values.count) {
        ot_text_printf(&source, "struct %s_values {%s };\n", kernel->name,
                       ot_text_string(&members));
        ot_text_printf(&parameters, ", struct %s_values v", kernel->name);
    }
    if (target->limits_loops)
        ot_text_add(&parameters, ", " LOOP_WATCH_PARAMETER);
    ot_text_printf(&source, "KERNEL(%u) %s(%s)\n{\n%s}\n", launch->group_size, kernel->name,
                   ot_text_string(&parameters), ot_text_string(&calls));

    source.failed |= !ok || members.failed || parameters.failed || calls.failed || whole.failed;
    kernel->source = ot_text_take(&source);
    ot_text_release(&members);
    ot_text_release(&parameters);
    ot_text_release(&calls);
    ot_text_release(&whole);
    return kernel->source;
}

/* The guards let several kernels that use one function share a program. */
static void add_helper(const struct snippet_use *use, struct text *source)
{
    for (int line = 0; line < 2; line++) {
        ot_text_add(source, line ? "#define HAVE_" : "#ifndef HAVE_");
        ot_snippet_name(use, source);
        ot_text_add(source, "\n");
    }
    ot_snippet_expand(use, source);
    ot_text_add(source, "#endif\n");
}

static void add_function(const struct section *section, bool inlines, struct snippet_list *included,
                         struct text *source)
{
    for (uint32_t i = 0; i < section->helpers.uses.count; i++) {
        uint32_t known = included->uses.count;
        source->failed |= !ot_snippet_list_add(included, &section->helpers.uses.items[i]);
        if (included->uses.count > known)
            add_helper(&section->helpers.uses.items[i], source);
    }
    const char *suffix = inlines ? "_inline" : "";
    ot_text_printf(source, "#ifndef HAVE_%s%s\n#define HAVE_%s%s\n%s void %s%s%s#endif\n",
                   section->name, suffix, section->name, suffix, inlines ? "INLINE" : "OUTLINE",
                   section->name, suffix, section->source);
}

static void write_program(const struct target *target, const struct kernel_sections *sections,
                          const char *kernel, struct text *source)
{
    struct snippet_list included = {0};
    const char *prelude = target->dialect == DIALECT_CUDA ? "cuda_prelude" : "opencl_prelude";
    ot_snippet_expand(&(struct snippet_use){.name = prelude}, source);
    if (sections->is_chain)
        ot_snippet_expand(&(struct snippet_use){.name = "chain"}, source);
    for (uint32_t i = 0; i < sections->list.count; i++)
        if (find_twin(sections, i, sections->list.items[i]->name) == NO_INDEX)
            add_function(sections->list.items[i], inlines_sections(target, sections), &included,
                         source);
    ot_text_add(source, kernel);
    ARRAY_RELEASE(included.uses);
}

bool ot_complete_kernel(const struct target *target, const struct kernel_sections *sections,
                        struct plan_kernel *kernel)
{
    struct text source = {0};
    source.failed = !ARRAY_RESERVE(source.bytes, USUAL_SOURCE_BYTES);
    if (target->form == KERNEL_SOURCE)
        write_program(target, sections, kernel->source, &source);
    for (uint32_t i = 0; target->form != KERNEL_SOURCE && i < sections->list.count; i++)
        ot_text_printf(&source, "kernel %.9s, section %u\n%s", kernel->name, i + 1,
                       sections->list.items[i]->source);
    ot_free(kernel->source);
    kernel->source = ot_text_take(&source);
    return kernel->source;
}
