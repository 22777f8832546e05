#include "emit/user_kernel.h"

#include "core/hash_table.h"
#include "emit/user_source.h"
#include "kernel/pointer_writes.h"

#include <time.h>
#include <unistd.h>

/* The hash goes into the kernel's name, and so into the text that a driver's own cache looks up. */
static void hash_source(struct user_kernel *kernel, enum dialect_id dialect, struct text *text)
{
    if (kernel->includes[dialect].are_unknown) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        ot_text_printf(text, "%lld.%ld %d %llu", (long long)now.tv_sec, now.tv_nsec, (int)getpid(),
                       (unsigned long long)kernel->callee.serial);
    }
    XXH128_hash_t hash = XXH3_128bits(ot_text_string(text), text->bytes.count);
    kernel->hashes[dialect][0] = hash.high64;
    kernel->hashes[dialect][1] = hash.low64;
}

/* Rewriting the source once here shows at once whether it fits the signature. */
bool ot_kernel_add_source(struct user_kernel *kernel, enum dialect_id dialect, const char *source)
{
    bool is_cuda = dialect == DIALECT_CUDA;
    char *plain = ot_plain_source(source);
    bool is_translated = plain && is_cuda && kernel->is_portable;
    kernel->sources[dialect] = is_translated ? ot_portable_to_cuda(plain) : plain;
    kernel->includes[dialect].has_system_headers = is_cuda;
    struct text text = {0};
    bool ok =
        kernel->sources[dialect] &&
        ot_read_includes(&kernel->includes[dialect], kernel->sources[dialect]) &&
        ot_choose_made_const(kernel, dialect) &&
        ot_check_in_pointers(&kernel->signature, plain, !is_cuda || kernel->is_portable) &&
        ot_user_source(kernel, &(struct source_variant){.dialect = dialect, .name = ""}, &text);
    if (ok)
        hash_source(kernel, dialect, &text);
    ok = ok && !text.failed;
    ot_text_release(&text);
    if (is_translated)
        ot_free(plain);
    return ok;
}
