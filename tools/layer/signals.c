#include "signals.h"

#include "page_guard.h"

#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_BYTES = 1 << 20, LEAST_STACK_BYTES = 1 << 15 };

static signal_handler *entry;
static bool takes_all;
static struct sigaction wanted[NSIG]; /* by the program, for the signals that `entry` takes */
static pthread_key_t own_stack;

static bool is_trap(int number)
{
    return number == SIGSEGV || (takes_all && (number == SIGTRAP || number == SIGSYS));
}

static bool has_handler(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

/* The thread's own stack may be guarded, and older kernels cannot then put a signal's frame on it.
 */
static int install(int number, const struct sigaction *action)
{
    struct sigaction real = *action;
    if (is_trap(number)) {
        real.sa_flags = SA_RESTART;
        sigfillset(&real.sa_mask);
    }
    if (is_trap(number) || (takes_all && has_handler(action))) {
        wanted[number] = *action;
        real.sa_sigaction = entry;
        real.sa_flags |= SA_SIGINFO | SA_ONSTACK;
    }
    return ot_preload->set_real_action(number, &real, NULL);
}

static int set_action(int number, const struct sigaction *action, struct sigaction *old)
{
    PAUSE_GUARD;
    struct sigaction before;
    if (ot_preload->set_real_action(number, NULL, &before) != 0)
        return -1;
    if (before.sa_sigaction == entry)
        before = wanted[number];
    if (action && action->sa_sigaction != entry && install(number, action) != 0)
        return -1;
    if (old)
        *old = before;
    return 0;
}

/* A sanitizer may have unmapped it already, as if it were its own. */
static void release_stack(void *memory)
{
    stack_t current;
    if (sigaltstack(NULL, &current) == 0 && current.ss_sp == memory &&
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0)
        munmap(memory, STACK_BYTES);
}

void ot_signals_take(signal_handler *new_entry, bool new_takes_all)
{
    bool is_first = !entry;
    if (is_first) {
        entry = new_entry;
        takes_all = new_takes_all;
        pthread_key_create(&own_stack, release_stack);
        ot_preload->set_action = set_action;
    }
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if ((is_first || is_trap(number)) &&
            ot_preload->set_real_action(number, NULL, &action) == 0 &&
            action.sa_sigaction != entry && (is_trap(number) || has_handler(&action)))
            install(number, &action);
    }
}

/* The signal is blocked until the handler returns, and then ends the process where it stood. */
static void take_default_action(int number)
{
    ot_preload->set_real_action(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    raise(number);
}

void ot_signal_pass_on(int number, siginfo_t *info, void *context)
{
    struct sigaction action = wanted[number];
    if (!has_handler(&action)) {
        bool is_sent = info->si_code <= 0;
        if (action.sa_handler == SIG_DFL || !is_sent)
            take_default_action(number);
        return;
    }
    if (is_trap(number)) {
        sigset_t mask;
        sigorset(&mask, &((ucontext_t *)context)->uc_sigmask, &action.sa_mask);
        if (!(action.sa_flags & SA_NODEFER))
            sigaddset(&mask, number);
        if ((unsigned)action.sa_flags & SA_RESETHAND)
            wanted[number] = (struct sigaction){.sa_handler = SIG_DFL};
        pthread_sigmask(SIG_SETMASK, &mask, NULL);
    }
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(number, info, context);
    else
        action.sa_handler(number);
}

static bool give_stack(void)
{
    void *memory = pthread_getspecific(own_stack);
    if (!memory)
        memory = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    return memory != MAP_FAILED && pthread_setspecific(own_stack, memory) == 0 &&
           sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = STACK_BYTES}, NULL) == 0;
}

bool ot_thread_can_take_traps(void)
{
    sigset_t blocked;
    stack_t stack;
    if (pthread_sigmask(SIG_BLOCK, NULL, &blocked) != 0 || sigismember(&blocked, SIGSEGV) ||
        sigismember(&blocked, SIGTRAP) || sigismember(&blocked, SIGSYS) ||
        sigaltstack(NULL, &stack) != 0 || (stack.ss_flags & SS_ONSTACK))
        return false;
    return (!(stack.ss_flags & SS_DISABLE) && stack.ss_size >= LEAST_STACK_BYTES) || give_stack();
}
