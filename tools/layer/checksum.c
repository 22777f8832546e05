#include "checksum.h"

#include "core/arithmetic.h"
#include "core/hash_table.h"
#include "order/region.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

enum { CHUNK_BYTES = 1 << 16 };

struct reader {
    bool copies;        /* through the kernel, which fails where a load would crash */
    int64_t start, end; /* of what the window holds */
    int64_t limit;
    int error;
};

/* NOLINTBEGIN(performance-no-int-to-ptr): the offsets are addresses */
static const void *fetch(struct reader *reader, int64_t address, int64_t bytes)
{
    static char window[CHUNK_BYTES];
    if (!reader->copies)
        return (const void *)(uintptr_t)address;
    if (address < reader->start || address + bytes > reader->end) {
        size_t wanted = (size_t)min_i64(CHUNK_BYTES, reader->limit - address);
        ssize_t got = process_vm_readv(getpid(), &(struct iovec){window, wanted}, 1,
                                       &(struct iovec){(void *)(uintptr_t)address, wanted}, 1, 0);
        reader->start = address;
        reader->end = address + got;
        if (got < bytes)
            reader->error = got < 0 ? errno : EFAULT;
    }
    return reader->error ? NULL : window + (address - reader->start);
}
/* NOLINTEND(performance-no-int-to-ptr) */

static uint64_t add_runs(struct reader *reader, const struct region *region, int axis,
                         int64_t address, uint64_t sum)
{
    if (axis < region->rank) {
        for (int64_t i = 0; i < region->axes[axis].count && !reader->error; i++)
            sum = add_runs(reader, region, axis + 1, address + i * region->axes[axis].stride, sum);
        return sum;
    }
    for (int64_t done = 0; done < region->run; done += CHUNK_BYTES) {
        int64_t bytes = min_i64(CHUNK_BYTES, region->run - done);
        const void *chunk = fetch(reader, address + done, bytes);
        if (!chunk)
            break;
        sum = XXH3_64bits_withSeed(chunk, (size_t)bytes, sum);
    }
    return sum;
}

uint64_t ot_checksum(const struct region *region)
{
    return add_runs(&(struct reader){0}, region, 0, region->offset, 0);
}

/* Where a sandbox forbids the system call, nothing is known. */
bool ot_has_changed(const struct region *region, uint64_t checksum)
{
    struct reader reader = {.copies = true, .limit = region_last(region) + 1};
    uint64_t sum = add_runs(&reader, region, 0, region->offset, 0);
    return reader.error ? reader.error == EFAULT : sum != checksum;
}
