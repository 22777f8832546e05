/* A script is what tracing a body gives: the public calls that it made, with slots in place of
 * handles, and the answers that it got to its questions. Sizes flow through the calls, so a script
 * holds for any arguments that give the same answers. */
#ifndef OT_FUNCTION_SCRIPT_H
#define OT_FUNCTION_SCRIPT_H

#include "api/call.h"

/* Stands for a call whose arguments are no plain data. */
struct script_step {
    /* Makes a whole outermost call. False as ot_script_replay is. */
    bool (*run)(struct context *context, struct script_step *step, const optrace_value *in,
                optrace_value *out, struct text *why);
    /* Both are of one op. If they differ it says how. */
    bool (*equals)(const struct script_step *earlier, const struct script_step *later,
                   struct text *why);
    void (*release)(struct script_step *step);
    uint32_t inputs, outputs;
    bool needs_host, asks_state; /* as a script does */
};

/* A call's words hold its arguments, then its answer if it has one. A number takes a word. A list
 * or a string has its length first. A handle is null, a constant size, or its slot plus 1. */
struct script_call {
    enum op op;
    call_site site; /* with no label, which a replay gives anew */
    uint32_t first_word, end_word;
    uint32_t first_result; /* a slot */
    struct script_step *step;
};

/* A handle that the body used, and had neither been given nor made. */
struct outside_handle {
    uint64_t id;
    uint32_t slot;
    call_site site; /* of its first use */
};

/* The inputs have the first slots. */
struct script {
    uint32_t inputs, slot_count;
    ARRAY(struct script_call) calls;
    ARRAY(uint64_t) words;
    ARRAY(struct outside_handle) outside;
    ARRAY(uint64_t) outputs;
    uint32_t longest_list; /* the most handles that one call takes and gives in lists */
    bool needs_host;       /* running its plan does not do all that its calls do */
    bool asks_state, switches_streams;
};

/* Null if no call has any. */
static inline const uint64_t *script_words_of(const struct script *script,
                                              const struct script_call *call)
{
    return script->words.items ? script->words.items + call->first_word : NULL;
}

static inline bool word_is_slot(uint64_t word)
{
    return word && !handle_is_size(word);
}

static inline bool op_answers(enum op op)
{
    const struct type_form *type = &ot_type_forms[ot_ops[op].returns];
    return type->form == FORM_NUMBER || type->form == FORM_STRING;
}

/* For a type that holds no handle. */
bool ot_script_add_data(struct script *script, enum op_type type, union op_value value);
/* Reads a value and steps past it. Handles stay as they are in the words. */
union op_value ot_script_read(enum op_type type, const uint64_t **at);
void ot_script_release(struct script *script);

/* In script_text.c. `optrace_size(..., 0) at FILE:LINE` */
void ot_script_describe_call(const struct script *script, uint32_t index, struct text *out);
/* For a call that has one. */
union op_value ot_script_answer(const struct script *script, uint32_t index);
void ot_describe_answer(enum op op, union op_value answer, struct text *out);
/* If they differ it names the first call that does. */
bool ot_scripts_equal(const struct script *earlier, const struct script *later, struct text *why);

#endif
