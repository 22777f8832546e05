/* What the op table says about each op. The enums and ot_ops are generated from it. */
#ifndef OT_CORE_OP_H
#define OT_CORE_OP_H

#include "op_list.h"

#include <stdbool.h>

enum { MAX_OPERANDS = 3 };

enum op_use { USE_NONE, USE_READ, USE_WRITE, USE_FREE };

struct op_parameter {
    const char *name;
    enum op_type type;
    enum op_use use;
    bool optional;
};

struct op_info {
    const char *name;
    enum op_kind kind;
    enum op_rule rule;
    enum op_identity identity;
    enum op_order order;
    enum op_type returns;
    enum op_result result;
    bool exported;
    int parameter_count;
    const struct op_parameter *parameters;
};

extern const struct op_info ot_ops[OP_COUNT];

#endif
