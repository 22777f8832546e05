/* Tensors of more than 2^31 elements. Real ones take 8 GiB, and need OPTRACE_TEST_ALL=1. */
#include "conformance/support.h"

#include <stdlib.h>

#define ROWS INT64_C(46349)
#define COLUMNS INT64_C(46351)
#define COUNT (ROWS * COLUMNS) /* 2^31 + 838,851 */

enum { PERIOD = 251 };

/* Of an integer tensor with one element. */
static int64_t value_of(optrace_tensor t)
{
    int64_t value = -1;
    optrace_read(optrace_cast(t, OPTRACE_I64), &value, sizeof value);
    return value;
}

static void test_without_memory(void)
{
    optrace_scope trace = optrace_enter_trace("positions that are never stored");
    optrace_tensor total = optrace_keep(optrace_sum(optrace_arange(OPTRACE_I64, 0, COUNT, 1), 0));
    optrace_exit(trace);
    expect(value_of(total) == COUNT / 2 * (COUNT - 1) + (COUNT - 1) / 2,
           "the positions add up to Gauss's sum");
}

static uint8_t *host;

static bool reads_as(optrace_tensor t, uint8_t (*wanted)(int64_t row, int64_t column), int64_t rows,
                     int64_t columns)
{
    bool is_right = optrace_read(t, host, (size_t)(rows * columns)) == OPTRACE_OK;
    for (int64_t row = 0; is_right && row < rows; row++)
        for (int64_t column = 0; column < columns; column++)
            is_right &= host[row * columns + column] == wanted(row, column);
    optrace_free(t);
    return is_right;
}

static uint8_t original(int64_t row, int64_t column)
{
    return (uint8_t)((row * COLUMNS + column) % PERIOD);
}

static uint8_t plus_one(int64_t row, int64_t column)
{
    return (uint8_t)(original(row, column) + 1);
}

static uint8_t transposed(int64_t column, int64_t row)
{
    return original(row, column);
}

static void test_sums(optrace_tensor x)
{
    static int64_t sums[2][COLUMNS];
    bool is_right =
        optrace_read(optrace_sum(x, 1), sums[0], ROWS * sizeof(int64_t)) == OPTRACE_OK &&
        optrace_read(optrace_sum(x, 0), sums[1], COLUMNS * sizeof(int64_t)) == OPTRACE_OK;
    for (int64_t row = 0; row < ROWS; row++) {
        for (int64_t column = 0; column < COLUMNS; column++) {
            sums[0][row] -= host[row * COLUMNS + column];
            sums[1][column] -= host[row * COLUMNS + column];
        }
    }
    for (int64_t i = 0; i < COLUMNS; i++)
        is_right &= sums[0][i] == 0 && sums[1][i] == 0;
    expect(is_right, "sums along either axis");
}

static void test_far_end(optrace_tensor flat)
{
    const int64_t far = COUNT - 1000;
    optrace_tensor index = optrace_empty(OPTRACE_I64, SHAPE(1));
    optrace_write(index, &far, sizeof far);
    expect(value_of(optrace_index_select(flat, 0, index)) == far % PERIOD, "an index past 2^31");
    expect(value_of(optrace_sum(optrace_slice(flat, 0, 0, COUNT, far), 0)) == far % PERIOD,
           "a stride past 2^31");
    optrace_fill(optrace_narrow(flat, 0, far, 1), 255);
    expect(value_of(optrace_argmax(flat, 0)) == far, "a write past 2^31, which argmax finds");
}

static void test_with_memory(void)
{
    for (int64_t i = 0; i < COUNT; i++)
        host[i] = (uint8_t)(i % PERIOD);
    optrace_tensor x = optrace_empty(OPTRACE_U8, SHAPE(ROWS, COLUMNS));
    optrace_write(x, host, COUNT);
    test_sums(x);
    expect(reads_as(optrace_add(x, optrace_scalar_int(1)), plus_one, ROWS, COLUMNS),
           "an elementwise op");
    expect(reads_as(optrace_clone(optrace_transpose(x, 0, 1)), transposed, COLUMNS, ROWS),
           "a transpose");
    expect(reads_as(optrace_add(optrace_narrow(x, 1, 0, COLUMNS - 1), optrace_scalar_int(1)),
                    plus_one, ROWS, COLUMNS - 1),
           "an op on rows with gaps");
    test_far_end(optrace_flatten(x));
}

int main(void)
{
    start_on_device();
    optrace_scope arena = optrace_enter_arena();
    test_without_memory();
    if (getenv("OPTRACE_TEST_ALL") && (host = malloc(COUNT)))
        test_with_memory();
    else
        tap_skip("tensors with memory need OPTRACE_TEST_ALL=1");
    free(host);
    optrace_exit(arena);
    return tap_done();
}
