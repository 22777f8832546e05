/* Any bytes as a .npy file. An array that is accepted can be written, and reads back the same. */
#include "fuzz/target.h"

#include "format/npy.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct npy_array array, again;
    if (!ot_npy_read(file_of(data, bytes), &array)) {
        require_clear_refusal();
        return 0;
    }
    const char *copy = file_of("", 0);
    require(array.bytes < bytes, "the data came from the file");
    require(ot_npy_write(copy, &array) && ot_npy_read(copy, &again), "it can be written and read");
    require(again.dtype == array.dtype && again.rank == array.rank && again.bytes == array.bytes &&
                memcmp(again.shape, array.shape, (size_t)array.rank * sizeof *array.shape) == 0 &&
                memcmp(again.data, array.data, array.bytes) == 0,
            "it reads back the same");
    ot_free(array.data);
    ot_free(again.data);
    return 0;
}
