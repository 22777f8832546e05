#include "order/clock.h"
#include "support/tap.h"

int main(void)
{
    struct vclock a = {0};
    struct vclock b = {0};
    struct vclock nothing = {0};

    ot_vclock_raise(&a, 5, 7);
    ot_vclock_raise(&a, 5, 3);
    tap_ok(vclock_get(&a, 5) == 7, "raising never lowers a tick");
    tap_ok(vclock_get(&a, 4) == 0 && vclock_get(&a, 99) == 0, "other queues stay unknown");

    ot_vclock_raise(&b, 1, 2);
    ot_vclock_raise(&b, 5, 4);
    tap_ok(!ot_vclock_includes(&a, &b) && !ot_vclock_includes(&b, &a),
           "of two unordered clocks, neither includes the other");
    ot_vclock_merge(&b, &a);
    tap_ok(vclock_get(&b, 1) == 2 && vclock_get(&b, 5) == 7 && ot_vclock_includes(&b, &a),
           "a merge takes the later tick of each queue");

    ot_vclock_copy(&a, &b);
    ot_vclock_copy(&a, &a);
    tap_ok(ot_vclock_includes(&a, &b) && ot_vclock_includes(&b, &a), "a copy knows the same");
    ot_vclock_copy(&b, &nothing);
    ot_vclock_raise(&b, 8, 1);
    tap_ok(vclock_get(&b, 1) == 0 && vclock_get(&b, 5) == 0, "a copy forgets what was there");

    ot_vclock_release(&a);
    ot_vclock_release(&b);
    return tap_done();
}
