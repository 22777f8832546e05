/* Describes a script's calls to people, and how two scripts differ. */
#include "function/script.h"

#include "api/spelling.h"
#include "trace/sym.h"

#include <inttypes.h>
#include <string.h>

static void describe_handle(const struct script *script, uint64_t word, struct text *out)
{
    if (!word)
        ot_text_add(out, "null");
    else if (!word_is_slot(word))
        ot_text_printf(out, "%" PRId64, ot_sym_concrete((optrace_sym){word}));
    else if (word <= script->inputs)
        ot_text_printf(out, "in[%" PRIu64 "]", word - 1);
    else
        ot_text_printf(out, "v%" PRIu64, word - 1 - script->inputs);
}

static void describe_value(const struct script *script, enum op_type type, union op_value value,
                           struct text *out)
{
    if (ot_type_forms[type].form == FORM_HANDLE) {
        describe_handle(script, value.handle, out);
    } else if (ot_type_forms[type].form == FORM_HANDLES) {
        ot_text_add(out, "[");
        for (size_t i = 0; i < value.list.count; i++) {
            ot_text_add(out, i ? ", " : "");
            describe_handle(script, ((const uint64_t *)value.list.items)[i], out);
        }
        ot_text_add(out, "]");
    } else if (type == TYPE_BOOL) {
        ot_text_add(out, value.whole ? "true" : "false");
    } else {
        ot_spell_value(out, type, value);
    }
}

void ot_script_describe_call(const struct script *script, uint32_t index, struct text *out)
{
    const struct script_call *call = &script->calls.items[index];
    const struct op_info *info = &ot_ops[call->op];
    const uint64_t *at = script_words_of(script, call);
    ot_text_printf(out, "optrace_%s(%s", info->name, call->step ? "..." : "");
    for (int i = 0; !call->step && i < op_input_count(info); i++) {
        enum op_type type = info->parameters[i].type;
        ot_text_add(out, i ? ", " : "");
        describe_value(script, type, ot_script_read(type, &at), out);
    }
    char place[PLACE_BYTES];
    ot_site_describe(call->site, place);
    ot_text_printf(out, ") at %s", place);
}

union op_value ot_script_answer(const struct script *script, uint32_t index)
{
    const struct script_call *call = &script->calls.items[index];
    const struct op_info *info = &ot_ops[call->op];
    const uint64_t *at = script_words_of(script, call);
    for (int i = 0; i < info->parameter_count; i++)
        ot_script_read(info->parameters[i].type, &at);
    return ot_script_read(info->returns, &at);
}

void ot_describe_answer(enum op op, union op_value answer, struct text *out)
{
    describe_value(&(struct script){0}, ot_ops[op].returns, answer, out);
}

static bool words_equal(const uint64_t *a, uint32_t a_count, const uint64_t *b, uint32_t b_count)
{
    return a_count == b_count && (!a_count || memcmp(a, b, a_count * sizeof *a) == 0);
}

static bool calls_equal(const struct script *earlier, const struct script *later, uint32_t index)
{
    if (index >= earlier->calls.count || index >= later->calls.count)
        return false;
    const struct script_call *a = &earlier->calls.items[index], *b = &later->calls.items[index];
    return a->op == b->op && words_equal(script_words_of(earlier, a), a->end_word - a->first_word,
                                         script_words_of(later, b), b->end_word - b->first_word);
}

static void describe_deed(const struct script *script, uint32_t index, const char *called,
                          const char *returned, struct text *out)
{
    ot_text_add(out, index < script->calls.count ? called : returned);
    if (index < script->calls.count)
        ot_script_describe_call(script, index, out);
}

bool ot_scripts_equal(const struct script *earlier, const struct script *later, struct text *why)
{
    for (uint32_t i = 0; i < earlier->calls.count || i < later->calls.count; i++) {
        if (!calls_equal(earlier, later, i)) {
            describe_deed(later, i, "it now calls ", "it now returns", why);
            describe_deed(earlier, i, ", where it called ", ", where it returned", why);
            return false;
        }
        const struct script_step *step = earlier->calls.items[i].step;
        if (step && !step->equals(step, later->calls.items[i].step, why)) {
            ot_text_add(why, ", within ");
            ot_script_describe_call(later, i, why);
            return false;
        }
    }
    if (words_equal(earlier->outputs.items, earlier->outputs.count, later->outputs.items,
                    later->outputs.count))
        return true;
    ot_text_add(why, "it now gives other values as its results");
    return false;
}
