/* Threefry-2x32-20, against the known answers that Salmon, Moraes, Dror and Shaw publish with
 * Random123. */
#include "conformance/support.h"

#include "op_impl.h"

enum { ANSWERS = 3 };

/* Each holds its second 32-bit word above its first. The last inputs are digits of pi. */
static const uint64_t keys[ANSWERS] = {0, UINT64_MAX, 0x0370734413198a2e};
static const uint64_t counters[ANSWERS] = {0, UINT64_MAX, 0x85a308d3243f6a88};
static const uint64_t answers[ANSWERS] = {0x99ba4efe6b200159, 0xbb002be71cb996fc,
                                          0x483df7a0c4923a9c};

/* Long and odd, so that every lane of a vector and the tail are used. */
static void test_known_answers(void)
{
    enum { COUNT = 101 };
    uint64_t key_list[COUNT], bits[COUNT];
    for (int i = 0; i < COUNT; i++) {
        key_list[i] = keys[i % ANSWERS];
        bits[i] = counters[i % ANSWERS];
    }
    optrace_tensor key = optrace_empty(OPTRACE_I64, SHAPE(COUNT));
    optrace_tensor counter = optrace_empty(OPTRACE_I64, SHAPE(COUNT));
    optrace_write(key, key_list, sizeof key_list);
    optrace_write(counter, bits, sizeof bits);
    optrace_read(ot_random_bits(key, counter), bits, sizeof bits);
    bool right = true;
    for (int i = 0; i < COUNT; i++)
        right &= bits[i] == answers[i % ANSWERS];
    expect(right, "the device gives the known answers");

    float drawn[LENGTH] = {0};
    optrace_read(optrace_rand(OPTRACE_F32, SHAPE(LENGTH), optrace_scalar_int(0)), drawn,
                 sizeof drawn);
    expect(drawn[0] == (float)(answers[0] & 0xffffff) * 0x1p-24F,
           "rand takes the low bits of the hash of its seed and position");
}

int main(void)
{
    start_on_device();
    optrace_scope arena = optrace_enter_arena();
    test_known_answers();
    optrace_exit(arena);
    return tap_done();
}
