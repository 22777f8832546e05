/* What the op table says about each op. The enums and ot_ops are generated from it. */
#ifndef OT_CORE_OP_H
#define OT_CORE_OP_H

#include "op_list.h"

#include <stdbool.h>
#include <stdint.h>

enum { MAX_OPERANDS = 3 };
enum { MAX_OP_PARAMETERS = 12, MAX_OP_RESULTS = 4 }; /* the generator checks them */

enum op_use { USE_NONE, USE_READ, USE_WRITE, USE_FREE };

struct op_parameter {
    const char *name;
    enum op_type type;
    enum op_use use;
    bool optional;
};

struct op_info {
    const char *name;
    enum op_class op_class; /* how passes and schedules treat its nodes */
    enum op_kind kind;      /* how its public function is made */
    enum op_rule rule;
    enum op_identity identity;
    enum op_batching batching;
    enum op_bad_index bad_index;
    enum op_order order;
    enum op_type returns;
    enum op_result result;
    enum op_in_function in_function;
    bool exported;
    bool has_text_form;
    bool is_twin; /* it takes an optrace_sym where `base` takes a number */
    bool has_element;
    bool adds; /* it combines by a + b */
    enum op base;
    enum op element; /* the pointwise op whose results a reduction combines, if it has one */
    enum op extreme; /* the reduction that gives the value whose position this one finds */
    int parameter_count;
    int out_count; /* of its last parameters, through which it gives several tensors */
    const struct op_parameter *parameters;
};

extern const struct op_info ot_ops[OP_COUNT];

/* The parameters before those that give results. */
static inline int op_input_count(const struct op_info *info)
{
    return info->parameter_count - info->out_count;
}

/* What an argument or a result of some type is made of. */
struct type_form {
    enum {
        FORM_OPAQUE,
        FORM_NUMBER,
        FORM_HANDLE,
        FORM_STRING,
        FORM_NUMBERS,
        FORM_HANDLES,
        FORM_RESULT
    } form;
    int number_bytes;
};

extern const struct type_form ot_type_forms[];

#endif
