/* Takes stacks, and numbers them. Unwinding costs microseconds, so it is done once for each stack:
 * afterwards the return addresses are only compared with the places where they lay. */
#include "layer.h"

#include "core/hash_table.h"
#include "core/index_map.h"

#include <unwind.h>

/* Stacks that start alike and are tried before the unwinder. */
enum { MAX_TRIES = 32 };

struct unwound {
    uint32_t count;
    uintptr_t addresses[MAX_NATIVE_FRAMES];
    uint32_t offsets[MAX_NATIVE_FRAMES]; /* of each address, from the caller's frame */
    bool can_be_compared;
    uint32_t next; /* an older one that starts alike */
    call_site site;
};

static ARRAY(struct stack) stacks;
static struct index_map stack_of_hash;
static ARRAY(struct unwound) shortcuts;
static struct index_map shortcut_of_caller;

struct walk {
    struct caller caller;
    struct unwound *unwound;
};

/* NOLINTBEGIN(performance-no-int-to-ptr): these are places in the thread's own stack */
__attribute__((no_sanitize("address", "thread"))) static uintptr_t word_at(uintptr_t place)
{
    return *(const uintptr_t *)place;
}
/* NOLINTEND(performance-no-int-to-ptr) */

static _Unwind_Reason_Code take_frame(struct _Unwind_Context *context, void *argument)
{
    const struct walk *walk = argument;
    struct unwound *unwound = walk->unwound;
    int is_interrupted = 0;
    /* As for a return address, the byte before this one is in the frame's instruction. */
    uintptr_t address = _Unwind_GetIPInfo(context, &is_interrupted);
    address += is_interrupted != 0;
    if (!address || (!unwound->count && address != walk->caller.address))
        return _URC_NO_REASON;
    uintptr_t place = _Unwind_GetCFA(context) - sizeof address;
    unwound->can_be_compared = unwound->can_be_compared &&
                               place - walk->caller.frame < UINT32_MAX && word_at(place) == address;
    unwound->offsets[unwound->count] = (uint32_t)(place - walk->caller.frame);
    unwound->addresses[unwound->count++] = address;
    return unwound->count < MAX_NATIVE_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void unwind(struct caller caller, struct unwound *unwound)
{
    *unwound = (struct unwound){.can_be_compared = caller.frame != 0};
    _Unwind_Backtrace(take_frame, &(struct walk){caller, unwound});
    if (!unwound->count)
        *unwound = (struct unwound){.count = 1, .addresses = {caller.address}};
}

static call_site number_stack(struct stack stack)
{
    size_t native_bytes = stack.native_count * sizeof *stack.natives;
    size_t python_bytes = stack.python_count * sizeof *stack.pythons;
    uint64_t hash =
        XXH3_64bits_withSeed(stack.pythons, python_bytes, XXH3_64bits(stack.natives, native_bytes));
    uint32_t *number = index_map_at(&stack_of_hash, hash);
    if (number && *number == NO_INDEX && ARRAY_RESERVE(stacks, 1)) {
        stack.natives = ot_duplicate(stack.natives, native_bytes);
        stack.pythons = python_bytes ? ot_duplicate(stack.pythons, python_bytes) : NULL;
        stack.native_count = stack.natives ? stack.native_count : 0;
        stack.python_count = stack.pythons ? stack.python_count : 0;
        stacks.items[stacks.count++] = stack;
        *number = stacks.count;
    }
    return number && *number != NO_INDEX ? *number : 0;
}

static uint32_t *shortcut_at(struct caller caller)
{
    return index_map_at(&shortcut_of_caller, XXH3_64bits(&caller, sizeof caller));
}

/* Each address that matches fixes the size of the next frame, so no stray place is read. */
static call_site find_shortcut(struct caller caller)
{
    const uint32_t *first = shortcut_at(caller);
    uint32_t index = first ? *first : NO_INDEX;
    for (int tries = 0; index != NO_INDEX && tries < MAX_TRIES; tries++) {
        const struct unwound *known = &shortcuts.items[index];
        uint32_t depth = 0;
        while (depth < known->count &&
               word_at(caller.frame + known->offsets[depth]) == known->addresses[depth])
            depth++;
        if (depth == known->count)
            return known->site;
        index = known->next;
    }
    return 0;
}

static call_site take_stack(struct caller caller)
{
    struct unwound unwound;
    unwind(caller, &unwound);
    ot_layer_lock();
    uint32_t known = stacks.count;
    unwound.site =
        number_stack((struct stack){.native_count = unwound.count, .natives = unwound.addresses});
    uint32_t *first = unwound.can_be_compared && unwound.site ? shortcut_at(caller) : NULL;
    if (first && (stacks.count > known || *first == NO_INDEX)) {
        unwound.next = *first;
        if (ARRAY_PUSH(shortcuts, unwound))
            *first = shortcuts.count - 1;
    }
    ot_layer_unlock();
    return unwound.site;
}

call_site ot_site_of(struct caller caller)
{
    PAUSE_GUARD;
    ot_layer_lock();
    call_site site = caller.frame ? find_shortcut(caller) : 0;
    ot_layer_unlock();
    site = site ? site : take_stack(caller);
    struct python_frame pythons[MAX_PYTHON_FRAMES];
    uint32_t python_count = site ? ot_python_frames(pythons) : 0;
    if (!python_count)
        return site;
    ot_layer_lock();
    struct stack stack = *ot_stack_of(site);
    uint32_t inside = 0;
    while (inside < stack.native_count && !ot_is_in_python(stack.natives[inside]))
        inside++;
    site = number_stack((struct stack){inside ? inside : 1, python_count, stack.natives, pythons});
    ot_layer_unlock();
    return site;
}

const struct stack *ot_stack_of(call_site site)
{
    static const struct stack unknown;
    return site ? &stacks.items[site - 1] : &unknown;
}

/* The unwinder sets itself up on first use, which a signal handler should not be. */
void ot_sites_start(void)
{
    struct unwound unwound;
    unwind((struct caller){0}, &unwound);
    ot_python_start();
}
