/* Turns clang's tree of a kernel into a model, and notes the edits that let it be observed. */
#ifndef OT_FOOTPRINT_LOWERING_H
#define OT_FOOTPRINT_LOWERING_H

#include "core/index_map.h"
#include "footprint/edits.h"
#include "footprint/model.h"

/* As clang numbers them. */
enum address_space {
    IN_GLOBAL = 1,
    IN_LOCAL = 2,
    IN_CONSTANT = 3,
    IN_PRIVATE = 4,
    IN_GENERIC = 5,
};

enum { MAX_VECTOR_LANES = 16 };

struct lvalue {
    node_ref address;
    struct type type;
    unsigned space;
    bool is_array;
    bool is_swizzled; /* the address is then that of the whole vector */
    uint8_t lanes[MAX_VECTOR_LANES];
    CXCursor spelled; /* what stands at the address, or a pointer to it */
    bool is_spelled_by_pointer;
};

/* The function whose body is being inlined. */
struct frame {
    node_ref return_block, break_block, continue_block;
    struct lvalue result;
    bool is_first; /* so its text has yet to be edited */
};

struct lowering {
    const char *text;
    struct kernel_model *model;
    struct index_map variable_of_declaration, inlined_functions; /* by their offsets */
    struct frame frame;
    uint32_t depth, pointer_bytes;
    const char *failure;
    struct edits edits;
    bool is_unobservable;
};

extern const struct type ot_bool_type, ot_long_type;

/* In nodes.c. After a failure these give node 0. */
struct type ot_lower_type(const struct lowering *lowering, CXType type);
bool ot_type_is_array(CXType type);
unsigned ot_pointee_space(CXType pointer);
int64_t ot_pointee_bytes(CXType pointer);
/* The SPACE_ bits of an address space. */
uint8_t ot_spaces_of(unsigned space);
struct type ot_node_type(const struct lowering *lowering, node_ref node);
node_ref ot_node(struct lowering *lowering, struct model_node node);
node_ref ot_node_of_two(struct lowering *lowering, enum operation operation, struct type type,
                        node_ref a, node_ref b);
node_ref ot_node_number(struct lowering *lowering, struct type type, int64_t number);
node_ref ot_node_sequence(struct lowering *lowering, node_ref first, node_ref second);
node_ref ot_node_convert(struct lowering *lowering, node_ref value, struct type type);
/* Converts both operands to the type. */
node_ref ot_node_operate(struct lowering *lowering, enum operation operation, struct type type,
                         node_ref a, node_ref b);
node_ref ot_node_offset(struct lowering *lowering, node_ref address, node_ref index, int64_t scale);
node_ref ot_node_if(struct lowering *lowering, node_ref condition, node_ref then, node_ref other);
/* False, and a failure, if the tree is too deep. Otherwise the caller lowers `depth` again. */
bool ot_lowering_descend(struct lowering *lowering);

/* In lvalues.c. */
struct lvalue ot_lvalue_of_temporary(struct lowering *lowering, struct type type);
struct lvalue ot_lvalue_of_new_variable(struct lowering *lowering, CXType type, bool is_parameter);
void ot_declare(struct lowering *lowering, CXCursor declaration, const struct lvalue *lvalue);
/* What is no lvalue is put in a temporary. */
struct lvalue ot_lower_lvalue(struct lowering *lowering, CXCursor expression);
bool ot_is_swizzle(const struct lowering *lowering, CXCursor expression);
/* Looks through parentheses and implicit casts. */
CXCursor ot_bare_expression(CXCursor expression);
/* Makes the address one that can be used twice, and gives what must run first. */
node_ref ot_lvalue_hold(struct lowering *lowering, struct lvalue *lvalue);
node_ref ot_lvalue_load(struct lowering *lowering, const struct lvalue *lvalue);
node_ref ot_lvalue_store(struct lowering *lowering, const struct lvalue *lvalue, node_ref value);
node_ref ot_lvalue_assign(struct lowering *lowering, const struct lvalue *lvalue, CXCursor value);
node_ref ot_lvalue_initialize(struct lowering *lowering, const struct lvalue *lvalue, CXType type,
                              CXCursor initializer);

/* In expressions.c. */
node_ref ot_lower_value(struct lowering *lowering, CXCursor expression);
/* Runs its operands, and gives a value that is not followed. */
node_ref ot_lower_operands(struct lowering *lowering, CXCursor expression, struct type type);

/* In statements.c. */
node_ref ot_lower_statement(struct lowering *lowering, CXCursor statement);
node_ref ot_lower_declaration(struct lowering *lowering, CXCursor variable);
/* The parameters have been declared. */
struct lvalue ot_lower_body(struct lowering *lowering, CXCursor function);
/* The null cursor if the source does not define it. */
CXCursor ot_called_function(CXCursor call);
struct lvalue ot_lower_call(struct lowering *lowering, CXCursor call, CXCursor function);

/* In builtins.c: a call of a function that the source does not define. */
node_ref ot_lower_builtin(struct lowering *lowering, CXCursor expression);

/* In probes.c. */
void ot_probe_lvalue(struct lowering *lowering, const struct lvalue *lvalue, unsigned mode);
/* `index` may be null. If not, it comes just before the pointer, and counts strides. */
void ot_probe_pointer(struct lowering *lowering, const CXCursor *index, CXCursor pointer,
                      int64_t stride, uint32_t bytes, unsigned mode);
void ot_probe_call(struct lowering *lowering, CXCursor call);
/* Gives the source of a kernel that notes its accesses, or null. */
char *ot_probe_source(struct lowering *lowering, const cursor_list *declarations, CXCursor kernel);

#endif
