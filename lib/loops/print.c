/* The loops' text form, for people and tests. Values are numbered as they are printed. */
#include "loops/loops.h"

#include <inttypes.h>

struct printer {
    const struct loops *loops;
    uint32_t *numbers, count;
    struct text *out;
};

static void print_operand(const struct printer *printer, loop_ref ref)
{
    static const char *const kinds[] = {"buffer", "offset", "scalar", "size"};
    const struct operation *is = operation_at(printer->loops, ref);
    if (is->op == LOOP_PARAMETER)
        ot_text_printf(printer->out, "%s%u", kinds[printer->loops->parameters.items[is->code].kind],
                       is->code);
    else if (is->op != LOOP_CONSTANT)
        ot_text_printf(printer->out, "%%%u", printer->numbers[ref]);
    else if (dtype_is_float(is->type))
        ot_text_printf(printer->out, "%g", is->constant.real);
    else
        ot_text_printf(printer->out, "%" PRId64, is->constant.whole);
}

static void print_definition(struct printer *printer, loop_ref ref)
{
    const struct operation *is = operation_at(printer->loops, ref);
    printer->numbers[ref] = printer->count++;
    ot_text_printf(printer->out, "%%%u: %s%s", printer->numbers[ref], is->space ? "*" : "",
                   !is->is_index             ? ot_dtype_name(is->type)
                   : is->type == OPTRACE_I32 ? "index32"
                                             : "index");
    if (is->lanes > 1 && !is->space)
        ot_text_printf(printer->out, "x%d", is->lanes);
    ot_text_add(printer->out, " = ");
}

static void print_operation(const struct printer *printer, const struct operation *is)
{
    ot_text_add(printer->out, is->op == LOOP_APPLY   ? ot_primitives[is->code].name
                              : is->op >= LOOP_STAGE ? ot_routine_names[is->code]
                                                     : ot_loop_ops[is->op].name);
    if (is->op == LOOP_ARRAY || is->op == LOOP_HALF)
        ot_text_printf(printer->out, " %" PRId64,
                       is->op == LOOP_HALF ? is->code : is->constant.whole);
    for (uint32_t k = 0; k < is->operand_count - (is->op == LOOP_FOR); k++) {
        ot_text_add(printer->out, k ? ", " : " ");
        print_operand(printer, is->operands[k]);
    }
    ot_text_add(printer->out, is->op == LOOP_STORE && is->code ? " past the cache\n" : "\n");
}

static void print_block(struct printer *printer, loop_ref block, int indent)
{
    const struct instruction *all = printer->loops->instructions.items;
    for (loop_ref at = all[block].first; at; at = all[at].next) {
        const struct operation *is = &all[at].is;
        if (is->op == LOOP_CONSTANT || is->op == LOOP_PARAMETER)
            continue;
        ot_text_printf(printer->out, "%*s", indent, "");
        if (all[at].uses || is->op == LOOP_FOR)
            print_definition(printer, at);
        print_operation(printer, is);
        print_block(printer, at, indent + 2);
    }
}

void ot_loops_print(const struct loops *loops, struct text *out)
{
    struct printer printer = {loops, ot_alloc_zeroed(loops->instructions.count, sizeof(uint32_t)),
                              .out = out};
    out->failed |= !printer.numbers;
    if (printer.numbers)
        print_block(&printer, 0, 2);
    ot_free(printer.numbers);
}
