/* Describes a variant's guards to people. */
#include "function/variant.h"

#include "api/spelling.h"

#include <inttypes.h>
#include <math.h>

void ot_describe_argument(const struct variant *variant, uint32_t index, struct text *out)
{
    const struct script *script = &variant->routine.script;
    if (index < script->inputs) {
        ot_text_printf(out, "in[%u]", index);
    } else if (index - script->inputs < script->outside.count) {
        char place[PLACE_BYTES];
        ot_site_describe(script->outside.items[index - script->inputs].site, place);
        ot_text_printf(out, "%s from outside, used at %s,",
                       ot_handle_kind_name(variant->guards[index].kind), place);
    } else {
        ot_text_add(out, "the current stream");
    }
}

static bool looks_real(double value)
{
    return value == 0 || (fabs(value) > 1e-30 && fabs(value) < 1e30);
}

static void describe_reals(const char *type, double was, double now, struct text *out)
{
    if (!looks_real(was) || !looks_real(now))
        return;
    ot_text_printf(out, " (as %s, ", type);
    ot_spell_number(out, was, *type == 'f');
    ot_text_add(out, " and ");
    ot_spell_number(out, now, *type == 'f');
    ot_text_add(out, ")");
}

/* The bytes' types are not known, so the first word that differs is shown as each that it may be.
 */
static void describe_bytes(const unsigned char *was, const unsigned char *now, size_t bytes,
                           struct text *out)
{
    size_t at = 0;
    while (at + 1 < bytes && was[at] == now[at])
        at++;
    size_t word = at / 4 * 4, pair = at / 8 * 8;
    if (word + 4 > bytes) {
        ot_text_printf(out, ", at byte %zu, was %d and is now %d", at, was[at], now[at]);
        return;
    }
    int32_t wholes[2];
    float floats[2];
    double doubles[2];
    for (int i = 0; i < 2; i++) {
        memcpy(&wholes[i], (i ? now : was) + word, sizeof *wholes);
        memcpy(&floats[i], (i ? now : was) + word, sizeof *floats);
        if (pair + 8 <= bytes)
            memcpy(&doubles[i], (i ? now : was) + pair, sizeof *doubles);
    }
    ot_text_printf(out, ", at byte %zu, was %" PRId32 " and is now %" PRId32, word, wholes[0],
                   wholes[1]);
    describe_reals("floats", floats[0], floats[1], out);
    if (pair + 8 <= bytes)
        describe_reals("doubles", doubles[0], doubles[1], out);
}

static void describe_memory(const struct memory_guard *guard, struct text *out)
{
    char place[PLACE_BYTES];
    ot_site_describe(guard->site, place);
    ot_text_printf(out, "the memory of optrace_guard at %s", place);
}

void ot_describe_host_change(const struct variant *variant, const void *config, size_t config_bytes,
                             struct text *why)
{
    if (variant->config_bytes != config_bytes) {
        ot_text_printf(why, "the size of config was %zu and is now %zu", variant->config_bytes,
                       config_bytes);
        return;
    }
    if (config_bytes && memcmp(variant->config, config, config_bytes) != 0) {
        ot_text_add(why, "config");
        describe_bytes(variant->config, config, config_bytes, why);
        return;
    }
    if (!variant_config_holds(variant, config, config_bytes)) {
        ot_text_add(why, "config, in which the body guards memory, is now at another address");
        return;
    }
    for (uint32_t i = 0; i < variant->memory.list.count; i++) {
        const struct memory_guard *guard = &variant->memory.list.items[i];
        if (memcmp(guard->copy, guard->host, guard->bytes) != 0) {
            describe_memory(guard, why);
            describe_bytes(guard->copy, guard->host, guard->bytes, why);
            return;
        }
    }
}

static void describe_tensor(const struct argument_guard *guard, struct text *out)
{
    const struct geometry *geometry = &guard->geometry;
    ot_text_printf(out, "%s[", ot_dtype_name(guard->dtype));
    for (int axis = 0; axis < geometry->rank; axis++) {
        ot_text_add(out, axis ? ", " : "");
        if (guard->freedom.axes >> axis & 1)
            ot_text_add(out, "any");
        else
            ot_text_printf(out, "%" PRId64, geometry->shape[axis]);
    }
    ot_text_add(out, "]");
    if (geometry->rank && !guard->freedom.strides)
        ot_text_printf(out, " with strides %s",
                       ot_shape_text(geometry->rank, geometry->strides).string);
}

static void describe_argument_guard(const struct variant *variant, uint32_t index, struct text *out)
{
    const struct argument_guard *guard = &variant->guards[index];
    const struct script *script = &variant->routine.script;
    ot_describe_argument(variant, index, out);
    ot_text_add(out, " is ");
    if (index >= script->inputs && index - script->inputs < script->outside.count)
        ot_text_add(out, "not freed");
    else if (guard->is_scalar)
        ot_text_printf(out, "a scalar of %s", ot_dtype_name(guard->dtype));
    else if (guard->kind == HANDLE_TENSOR)
        describe_tensor(guard, out);
    else
        ot_text_add(out, ot_handle_kind_name(guard->kind));
    if (guard->runtime)
        ot_text_printf(out, ", %s %s", guard->is_on_host ? "in host memory of" : "on",
                       runtime_label(guard->runtime));
    if (guard->first != index) {
        ot_text_add(out, guard->kind == HANDLE_TENSOR ? ", and aliases " : ", and equals ");
        ot_describe_argument(variant, guard->first, out);
    }
}

static int end_guard(struct text *out)
{
    ot_text_append(out, "", 1);
    return 1;
}

int ot_describe_guards(const struct variant *variant, struct text *out)
{
    const struct script *script = &variant->routine.script;
    int count = 0;
    for (uint32_t i = 0; i <= script->inputs + script->outside.count; i++) {
        describe_argument_guard(variant, i, out);
        count += end_guard(out);
    }
    if (variant->config_bytes) {
        ot_text_printf(out, "the %zu bytes of config are unchanged", variant->config_bytes);
        count += end_guard(out);
    }
    for (uint32_t i = 0; i < variant->memory.list.count; i++) {
        describe_memory(&variant->memory.list.items[i], out);
        ot_text_add(out, " is unchanged");
        count += end_guard(out);
    }
    for (uint32_t i = 0; i < script->calls.count; i++) {
        const struct script_call *call = &script->calls.items[i];
        if (call->step || !op_answers(call->op))
            continue;
        ot_script_describe_call(script, i, out);
        ot_text_add(out, " is ");
        ot_describe_answer(call->op, ot_script_answer(script, i), out);
        count += end_guard(out);
    }
    return count;
}
