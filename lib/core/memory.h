/* The one host allocator. A failure sets the thread's error, so callers only pass it on. */
#ifndef OT_CORE_MEMORY_H
#define OT_CORE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__SANITIZE_ADDRESS__)
#define HAS_ADDRESS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define HAS_ADDRESS_SANITIZER
#endif
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* For the steps of recording an op, where a call would cost as much as the step. */
#define ALWAYS_INLINE inline __attribute__((always_inline))

/* Gives the address back, but the compiler can no longer tell that it is a thread-local's. It then
 * keeps it in a register; otherwise it asks the dynamic linker again at each use. */
static inline void *held_in_register(void *address)
{
    __asm__("" : "+r"(address));
    return address;
}

void *ot_alloc(size_t bytes);
/* Sets no error, for work that can be done without. */
void *ot_try_alloc(size_t bytes);
void *ot_alloc_zeroed(size_t count, size_t size);
void *ot_duplicate(const void *data, size_t bytes);
char *ot_duplicate_string(const char *string);
void ot_free(void *memory);

/* A growable array, empty when zeroed. Growing moves it: hold indices, not pointers. */
#define ARRAY(type)        \
    struct {               \
        type *items;       \
        uint32_t count;    \
        uint32_t capacity; \
    }

bool ot_array_grow(void *items_address, uint32_t *capacity, size_t wanted, size_t item_size);

/* These give false when memory has run out, and leave the array as it was. */
#define ARRAY_RESERVE(array, extra)                                                            \
    (__builtin_expect((size_t)(array).count + (extra) <= (array).capacity, true) ||            \
     ot_array_grow((void *)&(array).items, &(array).capacity, (size_t)(array).count + (extra), \
                   sizeof *(array).items))
#define ARRAY_PUSH(array, ...) \
    (ARRAY_RESERVE(array, 1) && ((array).items[(array).count] = (__VA_ARGS__), ++(array).count))
#define ARRAY_RELEASE(array) \
    (ot_free((void *)(array).items), (array).items = NULL, (array).count = (array).capacity = 0)
/* Replaces `to` by `from`, which is left empty. */
#define ARRAY_MOVE(to, from)                                                            \
    (ot_free((void *)(to).items), (to).items = (from).items, (to).count = (from).count, \
     (to).capacity = (from).capacity, (from).items = NULL, (from).count = (from).capacity = 0)

#endif
