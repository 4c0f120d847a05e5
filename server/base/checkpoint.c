#include "base/checkpoint.h"

#include <fenv.h>
#include <stddef.h>

#include "base/checked.h"
#include "base/pages.h"

enum { WORK_BETWEEN_LOOKS = 1 << 14, PASS_INTERVAL_NS = 1000 * 1000 };

/* For pages.h. Loops read 1 to 32 bytes for a unit of work. The cap is for UNKNOWN_WORK. */
enum { BYTES_PER_NOTED_WORK = 8, MOST_NOTED_WORK = 1 << 18 };

_Thread_local int64_t checkpoint_countdown;
static _Thread_local struct checkpoint_scope *current;

bool check_wanted(const atomic_bool *cancelled, int64_t deadline, struct error *err)
{
    if (cancelled && atomic_load_explicit(cancelled, memory_order_relaxed))
        return fail(err, ERR_CANCELLED, "the request was cancelled");
    return !deadline || clock_now() < deadline || fail(err, ERR_DEADLINE, "the deadline passed");
}

void checkpoint_enter(struct checkpoint_scope *scope, struct checkpoint *checkpoint)
{
    *scope = (struct checkpoint_scope){.checkpoint = checkpoint, .outer = current};
    current = scope;
}

void checkpoint_leave(struct checkpoint_scope *scope)
{
    current = scope->outer;
}

struct checkpoint *checkpoint_current(void)
{
    return current ? current->checkpoint : NULL;
}

bool checkpoint_check(struct error *err)
{
    struct checkpoint_scope *const scope = current;
    if (!scope || !scope->checkpoint)
        return true;
    const int64_t now = clock_now();
    if (scope->next_pass == 0)
        scope->next_pass = now + PASS_INTERVAL_NS;
    if (now < scope->next_pass)
        return true;

    /* A workload may be flushing subnormals. Neither a thread that is started here, nor the code
     * that follows an early end, may inherit that. */
    fenv_t float_mode;
    fegetenv(&float_mode);
    fesetenv(FE_DFL_ENV);
    if (!scope->checkpoint->pass(scope->checkpoint, err))
        return false;
    fesetenv(&float_mode);
    scope->next_pass = clock_now() + PASS_INTERVAL_NS;
    return true;
}

bool checkpoint_run(struct checkpoint *checkpoint, bool (*work)(void *context, struct error *err),
                    void *context, struct error *err)
{
    jmp_buf exit;
    struct checkpoint_scope *const outer = current;
    struct checkpoint_scope scope;
    checkpoint_enter(&scope, checkpoint);
    scope.exit = &exit;
    scope.err = err;
    if (setjmp(exit) != 0) {
        current = outer; /* as the poll has set it, which a static analyser cannot see */
        return false;
    }
    const bool ok = work(context, err);
    checkpoint_leave(&scope);
    return ok;
}

void checkpoint_set_cleanup(void (*cleanup)(void *context), void *context)
{
    if (!current)
        return;
    current->cleanup = cleanup;
    current->cleanup_context = context;
}

void checkpoint_look_at_clock(void)
{
    struct checkpoint_scope *const scope = current;
    const int64_t work = MIN(WORK_BETWEEN_LOOKS - checkpoint_countdown, MOST_NOTED_WORK);
    pages_note_bytes((size_t)work * BYTES_PER_NOTED_WORK);
    checkpoint_countdown = WORK_BETWEEN_LOOKS;
    if (!scope || !scope->exit || checkpoint_check(scope->err))
        return;
    scope->checkpoint = NULL; /* the cleanup may poll */
    if (scope->cleanup)
        scope->cleanup(scope->cleanup_context);
    checkpoint_leave(scope);
    longjmp(*scope->exit, 1);
}
