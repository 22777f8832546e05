/* Denies the key to a watched thread, and handles the traps that follow: see page_guard.h. */
#include "page_guard.h"

#include "signals.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <ucontext.h>

static struct caller interrupted(const ucontext_t *context);
static bool is_store(const ucontext_t *context);

/* Another thread may have unlocked the page since the fault, so a fault counts as the program's own
 * only when it comes again, with no unlocking in between. */
static bool take_locked_page(const siginfo_t *info, const ucontext_t *context)
{
    struct guard_thread *thread = ot_preload->thread();
    uintptr_t address = (uintptr_t)info->si_addr;
    bool is_near_edge = false;
    if (ot_guard_covers(address, 1, &is_near_edge)) {
        ot_touch_handler(address, 1, is_store(context), interrupted(context));
        return true;
    }
    unsigned unlocks = ot_guard_unlock_count();
    bool is_new = thread->last_fault != address || thread->unlocks_at_fault != unlocks;
    thread->last_fault = address;
    thread->unlocks_at_fault = unlocks;
    return is_new;
}

#if defined(__x86_64__) && defined(SEGV_PKUERR)
#include <cpuid.h>
#include <dlfcn.h>
#include <limits.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>
#include <unwind.h>

enum {
    TRAP_FLAG = 0x100,
    PAGE_FAULT_WRITE = 2,
    SYSCALL_INSTRUCTION_BYTES = 2,
    XSAVE_FEATURES_AT = 512,
    XSAVE_PKRU = 9,
    SET_SYSCALL_USER_DISPATCH = 59, /* Linux 5.11 has these, but older headers do not */
    CODE_USER_DISPATCH = 2,
    STEP_NANOSECONDS = 8000, /* what its two signals take */
};

/* In the PKRU register, a set bit denies. */
__attribute__((used, visibility("hidden"))) uint32_t ot_key_bits;
static unsigned rights_offset;  /* of that register in a signal's frame */
static uintptr_t signal_return; /* the C library's code that ends a handler */
static const void *libc, *exact_readers[2];

static struct caller interrupted(const ucontext_t *context)
{
    return (struct caller){(uintptr_t)context->uc_mcontext.gregs[REG_RIP] + 1, 0};
}

static bool is_store(const ucontext_t *context)
{
    return context->uc_mcontext.gregs[REG_ERR] & PAGE_FAULT_WRITE;
}

static uint32_t with_key(uint32_t rights, bool is_allowed)
{
    return is_allowed ? rights & ~ot_key_bits : rights | ot_key_bits;
}

static void allow_key(bool is_allowed)
{
    uint32_t rights = 0;
    __asm__ volatile("rdpkru" : "=a"(rights) : "c"(0) : "rdx");
    __asm__ volatile("wrpkru" : : "a"(with_key(rights, is_allowed)), "c"(0), "d"(0) : "memory");
}

/* For the code that the signal has interrupted. */
static void allow_key_in(ucontext_t *context, bool is_allowed)
{
    char *saved = (char *)context->uc_mcontext.fpregs;
    uint64_t features = 0;
    uint32_t rights = 0;
    memcpy(&features, saved + XSAVE_FEATURES_AT, sizeof features);
    if (features >> XSAVE_PKRU & 1)
        memcpy(&rights, saved + rights_offset, sizeof rights);
    features |= UINT64_C(1) << XSAVE_PKRU;
    rights = with_key(rights, is_allowed);
    memcpy(saved + XSAVE_FEATURES_AT, &features, sizeof features);
    memcpy(saved + rights_offset, &rights, sizeof rights);
}

bool ot_guard_has_key(void)
{
    static atomic_int answer = -1;
    if (answer < 0)
        answer = ot_guard_is_on() && ot_preload->key > 0 &&
                 prctl(SET_SYSCALL_USER_DISPATCH, 0, 0, 0, 0) == 0;
    return answer;
}

void ot_guard_pause(void)
{
    struct guard_thread *thread = ot_preload ? ot_preload->thread() : NULL;
    if (!thread || thread->pauses++ || !thread->is_armed)
        return;
    allow_key(true);
    thread->traps_system_calls = thread->is_armed = false;
}

void ot_guard_resume(void)
{
    struct guard_thread *thread = ot_preload ? ot_preload->thread() : NULL;
    if (!thread || --thread->pauses || !thread->is_watched || !ot_has_guards())
        return;
    int error = errno;
    /* A child of fork has lost the setting, so it is made each time. */
    bool can_arm =
        ot_has_allowance() && ot_thread_can_take_traps() &&
        prctl(SET_SYSCALL_USER_DISPATCH, 1, signal_return, 16, &thread->traps_system_calls) == 0;
    errno = error;
    if (!can_arm)
        return;
    ot_spend_allowance(STEP_NANOSECONDS / 4);
    thread->traps_system_calls = thread->is_armed = true;
    allow_key(false);
}

bool ot_guard_lift(void)
{
    bool was_armed = ot_preload->thread()->is_armed;
    ot_guard_pause();
    return was_armed;
}

void ot_guard_put_back(bool was_armed)
{
    struct guard_thread *thread = ot_preload->thread();
    thread->pauses--;
    thread->traps_system_calls = thread->is_armed = was_armed;
    if (was_armed)
        allow_key(false);
}

/* Lets the interrupted instruction run. Without `goes_on`, the thread is then left alone until its
 * next call of OpenCL. */
static void step(struct guard_thread *thread, ucontext_t *context, bool goes_on)
{
    ot_spend_allowance(STEP_NANOSECONDS);
    allow_key_in(context, true);
    thread->traps_system_calls = false;
    thread->is_armed = thread->is_stepping =
        goes_on && thread->is_armed && ot_has_guards() && ot_has_allowance();
    if (thread->is_stepping)
        context->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
}

static void end_step(struct guard_thread *thread, ucontext_t *context)
{
    context->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
    thread->is_stepping = false;
    thread->traps_system_calls = thread->is_armed;
    allow_key_in(context, !thread->is_armed);
}

static const void *module_of(const void *address)
{
    Dl_info info = {0};
    dladdr(address, &info);
    return info.dli_fbase;
}

/* NOLINTBEGIN(performance-no-int-to-ptr): these are addresses of code */
static const void *function_at(uintptr_t address)
{
    return _Unwind_FindEnclosingFunction((void *)(address + 1));
}

/* The C library's string functions read whole vectors, which may lie beside their string. */
static bool may_be_overread(const ucontext_t *context)
{
    uintptr_t code = (uintptr_t)context->uc_mcontext.gregs[REG_RIP];
    if (is_store(context) || module_of((void *)code) != libc)
        return false;
    const void *function = function_at(code);
    return !function || (function != exact_readers[0] && function != exact_readers[1]);
}
/* NOLINTEND(performance-no-int-to-ptr) */

static void take_key_fault(struct guard_thread *thread, const siginfo_t *info, ucontext_t *context)
{
    uintptr_t address = (uintptr_t)info->si_addr;
    bool is_near_edge = false;
    if (thread->is_armed && ot_guard_covers(address, 1, &is_near_edge) &&
        !(is_near_edge && may_be_overread(context)))
        ot_touch_handler(address, 1, is_store(context), interrupted(context));
    step(thread, context, true);
}

/* Whether the thread comes back from the call as it was: with its signals, and alone. */
static bool is_plain(int number, const greg_t *registers)
{
    static const int plain[] = {SYS_read,
                                SYS_write,
                                SYS_pread64,
                                SYS_pwrite64,
                                SYS_readv,
                                SYS_writev,
                                SYS_openat,
                                SYS_close,
                                SYS_fstat,
                                SYS_newfstatat,
                                SYS_lseek,
                                SYS_ioctl,
                                SYS_fcntl,
                                SYS_pipe2,
                                SYS_poll,
                                SYS_sendto,
                                SYS_recvfrom,
                                SYS_futex,
                                SYS_nanosleep,
                                SYS_clock_nanosleep,
                                SYS_sched_yield,
                                SYS_clock_gettime,
                                SYS_gettimeofday,
                                SYS_getrusage,
                                SYS_times,
                                SYS_setitimer,
                                SYS_alarm,
                                SYS_getrandom,
                                SYS_brk,
                                SYS_mmap,
                                SYS_munmap,
                                SYS_mremap,
                                SYS_mprotect,
                                SYS_madvise,
                                SYS_getpid,
                                SYS_gettid,
                                SYS_kill,
                                SYS_tgkill,
                                SYS_getcwd,
                                SYS_uname,
                                SYS_select,
                                SYS_epoll_wait,
                                SYS_wait4,
                                SYS_sendmsg,
                                SYS_recvmsg,
                                SYS_access,
                                SYS_statx,
                                SYS_readlink,
                                SYS_getdents64,
                                SYS_unlink,
                                SYS_fsync,
                                SYS_ftruncate,
                                SYS_dup,
                                SYS_dup2,
                                SYS_sched_getaffinity,
                                SYS_prlimit64,
                                SYS_sysinfo,
                                SYS_preadv,
                                SYS_pwritev,
                                SYS_open,
                                SYS_creat,
                                SYS_stat,
                                SYS_lstat,
                                SYS_statfs,
                                SYS_fstatfs,
                                SYS_faccessat,
                                SYS_readlinkat,
                                SYS_mkdir,
                                SYS_mkdirat,
                                SYS_rmdir,
                                SYS_rename,
                                SYS_renameat,
                                SYS_unlinkat,
                                SYS_link,
                                SYS_symlink,
                                SYS_chdir,
                                SYS_chmod,
                                SYS_fchmod,
                                SYS_umask,
                                SYS_utimensat,
                                SYS_flock,
                                SYS_fdatasync,
                                SYS_fallocate,
                                SYS_fadvise64,
                                SYS_sendfile,
                                SYS_msync,
                                SYS_mlock,
                                SYS_munlock,
                                SYS_pipe,
                                SYS_dup3,
                                SYS_eventfd2,
                                SYS_epoll_ctl,
                                SYS_socket,
                                SYS_socketpair,
                                SYS_connect,
                                SYS_accept,
                                SYS_accept4,
                                SYS_shutdown,
                                SYS_getsockopt,
                                SYS_setsockopt,
                                SYS_getuid,
                                SYS_geteuid,
                                SYS_getgid,
                                SYS_getegid,
                                SYS_getppid,
                                SYS_getcpu,
                                SYS_sched_setaffinity,
                                SYS_clock_getres,
                                SYS_waitid};
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        if (plain[i] == number)
            return true;
    /* These are plain if they are given no signal mask. */
    return (number == SYS_rt_sigprocmask && !registers[REG_RSI]) ||
           (number == SYS_ppoll && !registers[REG_R10]) ||
           (number == SYS_epoll_pwait && !registers[REG_R8]) ||
           (number == SYS_pselect6 && !registers[REG_R9]);
}

static void check_buffer(struct iovec buffer, bool writes, const ucontext_t *context)
{
    uintptr_t start = (uintptr_t)buffer.iov_base;
    bool is_near_edge = false;
    if (ot_guard_covers(start, buffer.iov_len, &is_near_edge))
        ot_touch_handler(start, buffer.iov_len, writes, interrupted(context));
}

/* The program's pointer may be bad, and its call must then fail without a crash. */
static bool fetch(void *to, void *from, size_t bytes)
{
    return syscall(SYS_process_vm_readv, getpid(), &(struct iovec){to, bytes}, 1L,
                   &(struct iovec){from, bytes}, 1L, 0L) == (long)bytes;
}

static void check_buffers(struct iovec *list, size_t count, bool writes, const ucontext_t *context)
{
    struct iovec buffer;
    for (size_t i = 0; i < count && i < IOV_MAX && fetch(&buffer, list + i, sizeof buffer); i++)
        check_buffer(buffer, writes, context);
}

/* On a locked page the call would fail, or stop short, with no signal. */
static void check_input_and_output(int number, const ucontext_t *context)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is the call's argument */
    void *pointer = (void *)context->uc_mcontext.gregs[REG_RSI];
    size_t count = (size_t)context->uc_mcontext.gregs[REG_RDX];
    bool fills = number == SYS_read || number == SYS_pread64 || number == SYS_recvfrom;
    bool scatters = number == SYS_readv || number == SYS_preadv;
    struct msghdr message;
    if (fills || number == SYS_write || number == SYS_pwrite64 || number == SYS_sendto)
        check_buffer((struct iovec){pointer, count}, fills, context);
    else if (scatters || number == SYS_writev || number == SYS_pwritev)
        check_buffers(pointer, count, scatters, context);
    else if ((number == SYS_recvmsg || number == SYS_sendmsg) &&
             fetch(&message, pointer, sizeof message))
        check_buffers(message.msg_iov, message.msg_iovlen, number == SYS_recvmsg, context);
}

/* The kernel has not made the call, so the thread goes back to make it again. */
static void take_system_call(struct guard_thread *thread, const siginfo_t *info,
                             ucontext_t *context)
{
    greg_t *registers = context->uc_mcontext.gregs;
    int number = info->si_syscall;
    check_input_and_output(number, context);
    registers[REG_RIP] -= SYSCALL_INSTRUCTION_BYTES;
    registers[REG_RAX] = number;
    step(thread, context, is_plain(number, registers));
}

static bool take_trap(struct guard_thread *thread, int number, const siginfo_t *info,
                      ucontext_t *context)
{
    if (number == SIGSEGV && info->si_code == SEGV_ACCERR)
        return take_locked_page(info, context);
    /* The kernel tells the key that the page has now, and another thread may have set it back. */
    if (number == SIGSEGV && info->si_code == SEGV_PKUERR &&
        ((int)info->si_pkey == ot_preload->key || info->si_pkey == 0))
        take_key_fault(thread, info, context);
    else if (number == SIGSYS && info->si_code == CODE_USER_DISPATCH)
        take_system_call(thread, info, context);
    else if (number == SIGTRAP && info->si_code == TRAP_TRACE && thread->is_stepping)
        end_step(thread, context);
    else
        return false;
    return true;
}

/* A handler of the program's runs unwatched, and may never return. */
__attribute__((used, visibility("hidden"))) void ot_take_signal(int number, siginfo_t *info,
                                                                void *context)
{
    struct guard_thread *thread = ot_preload->thread(), state = *thread;
    int error = errno;
    thread->traps_system_calls = thread->is_armed = false;
    thread->pauses++;
    bool is_taken = take_trap(&state, number, info, context);
    thread->pauses--;
    errno = error;
    if (!is_taken) {
        ot_signal_pass_on(number, info, context);
        if (thread->is_armed)
            allow_key(true);
    }
    thread->is_armed = state.is_armed;
    thread->is_stepping = state.is_stepping;
    thread->traps_system_calls = state.traps_system_calls;
}

/* The kernel starts every handler with the key denied, and the handler's stack may have it. */
signal_handler ot_allow_key_and_take_signal __attribute__((visibility("hidden")));
__asm__(".pushsection .text\n"
        ".globl ot_allow_key_and_take_signal\n"
        ".hidden ot_allow_key_and_take_signal\n"
        ".type ot_allow_key_and_take_signal, @function\n"
        "ot_allow_key_and_take_signal:\n"
        "    endbr64\n"
        "    mov %rdx, %r8\n"
        "    xor %ecx, %ecx\n"
        "    rdpkru\n"
        "    mov ot_key_bits(%rip), %r9d\n"
        "    not %r9d\n"
        "    and %r9d, %eax\n"
        "    wrpkru\n"
        "    mov %r8, %rdx\n"
        "    jmp ot_take_signal\n"
        ".popsection\n");

void ot_traps_install(void)
{
    bool is_first = ot_guard_has_key() && !ot_key_bits;
    unsigned unused = 0;
    if (is_first) {
        ot_key_bits = UINT32_C(3) << (2 * ot_preload->key);
        __cpuid_count(0xd, XSAVE_PKRU, unused, rights_offset, unused, unused);
    }
    ot_signals_take(ot_key_bits ? ot_allow_key_and_take_signal : ot_take_signal, ot_key_bits != 0);
    struct sigaction action;
    if (!is_first || ot_preload->set_real_action(SIGSEGV, NULL, &action) != 0)
        return;
    signal_return = (uintptr_t)action.sa_restorer;
    libc = module_of((const void *)signal_return); /* NOLINT(performance-no-int-to-ptr) */
    /* A sanitizer has functions of these names, which call the C library's. */
    void *library = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
    exact_readers[0] = function_at((uintptr_t)dlsym(library, "memmove"));
    exact_readers[1] = function_at((uintptr_t)dlsym(library, "memcmp"));
}
#else
static struct caller interrupted(const ucontext_t *context)
{
#ifdef __aarch64__
    return (struct caller){context->uc_mcontext.pc + 1, 0};
#else
    (void)context;
    return (struct caller){0};
#endif
}

static bool is_store(const ucontext_t *context)
{
    (void)context;
    return false;
}

bool ot_guard_has_key(void)
{
    return false;
}

void ot_guard_pause(void)
{
    if (ot_preload)
        ot_preload->thread()->pauses++;
}

void ot_guard_resume(void)
{
    if (ot_preload)
        ot_preload->thread()->pauses--;
}

bool ot_guard_lift(void)
{
    ot_guard_pause();
    return false;
}

void ot_guard_put_back(bool was_armed)
{
    (void)was_armed;
    ot_guard_resume();
}

static void take_signal(int number, siginfo_t *info, void *context)
{
    int error = errno;
    bool is_taken = info->si_code == SEGV_ACCERR && take_locked_page(info, context);
    errno = error;
    if (!is_taken)
        ot_signal_pass_on(number, info, context);
}

void ot_traps_install(void)
{
    ot_signals_take(take_signal, false);
}
#endif
