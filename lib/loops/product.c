/* A task of a matrix product, in the form that its schedule names. */
#include "loops/product.h"

void ot_build_product(struct builder *builder, loop_ref task)
{
    static void (*const forms[])(struct block *) = {[FORM_PACKED] = ot_build_packed_product,
                                                    [FORM_DOTS] = ot_build_dots,
                                                    [FORM_SCALED_ROWS] = ot_build_scaled_rows,
                                                    [FORM_SHARED] = ot_build_shared_product};
    const struct schedule *schedule = builder->schedule;
    struct block block;
    ot_begin_block(&block, builder, task);
    forms[schedule->product.form](&block);
    builder->schedule = schedule;
}
