/* Makes a script's calls again, on other arguments. */
#ifndef OT_FUNCTION_REPLAY_H
#define OT_FUNCTION_REPLAY_H

#include "function/arguments.h"

/* False after an error, or at an answer that is not the script's; then `out` is null.
 * Unless `why` is null, it is told of that answer. */
bool ot_script_replay(struct context *context, const struct script *script,
                      const struct arguments *arguments, optrace_value *out, struct text *why);

/* A trial is a fake scope that owns its handles, and that no dump or enclosing trace sees. */
struct trial {
    uint64_t scope;
    bool dumped, was_on_trial;
    struct observer *observer;
    struct scalar_log *scalar_log;
};

bool ot_trial_begin(struct context *context, struct trial *trial);
void ot_trial_end(struct context *context, const struct trial *trial);

/* Whether the body would make the same calls on these arguments, and none would fail. It changes
 * nothing and leaves no error. Unless `why` is null, that is told the cause. */
bool ot_script_fits(struct context *context, const struct script *script,
                    const struct arguments *arguments, struct text *why);

#endif
