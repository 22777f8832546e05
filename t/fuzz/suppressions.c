/* Any bytes as a suppressions file, whose rules are then held against a finding. */
#include "fuzz/target.h"

#include "../../tools/watch.h"

static const json_t *finding(void)
{
    static json_t *object;
    if (!object)
        object = json_pack("{ss ss ss s[{ss ss si} {ss si}] ss s[{ss si}]}", "kind", "race",
                           "function", "clEnqueueNDRangeKernel", "kernel", "add_tiles", "stack",
                           "function", "step", "file", "src/vendor/io.c", "line", 88, "file",
                           "main.c", "line", 9, "other_function", "clEnqueueReadBuffer",
                           "other_stack", "file", "main.c", "line", 12);
    return object;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct suppressions suppressions;
    if (load_suppressions(&suppressions, file_of(data, bytes))) {
        bool is_hidden = is_suppressed(&suppressions, finding()), is_any_used = false;
        for (uint32_t i = 0; i < suppressions.list.count; i++)
            is_any_used |= suppressions.list.items[i].is_used;
        require(is_hidden == is_any_used, "a rule is used just if the finding is hidden");
    }
    require(!ot_failed(), "an error has been reported");
    release_suppressions(&suppressions);
    return 0;
}
