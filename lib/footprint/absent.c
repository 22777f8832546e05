/* For a build without libclang's headers. There is then no source, and so no model. */
#include "footprint/footprint.h"

const char *ot_libclang_load(void)
{
    return "liboptrace was built without libclang";
}

struct kernel_source *ot_kernel_source_parse(const struct source_build *build, struct text *why_not)
{
    (void)build;
    ot_text_add(why_not, ot_libclang_load());
    return NULL;
}

struct kernel_model *ot_kernel_model_new(const struct kernel_source *source, const char *kernel,
                                         struct text *why_not)
{
    (void)source, (void)kernel, (void)why_not;
    return NULL;
}

void ot_kernel_source_free(struct kernel_source *source)
{
    (void)source;
}

void ot_kernel_model_free(struct kernel_model *model)
{
    (void)model;
}

bool ot_launch_footprint(const struct kernel_model *model, const struct launch_shape *shape,
                         const struct launch_argument *arguments, int64_t steps,
                         struct launch_footprint *footprint)
{
    (void)model, (void)shape, (void)arguments, (void)steps, (void)footprint;
    return false;
}
