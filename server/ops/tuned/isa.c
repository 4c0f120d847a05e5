#include "ops/tuned/isa.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/log.h"
#include "base/text.h"

extern const struct kernels portable_kernels;

#ifdef __x86_64__
#include <cpuid.h>

extern const struct kernels avx2_kernels;

static bool has_avx2(void)
{
    /* Not every compiler's __builtin_cpu_supports knows F16C. */
    unsigned a, b, c, d;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
}
#endif

/* Each level needs all that those before it do. */
static const struct {
    const struct kernels *kernels;
    bool (*available)(void);
} levels[] = {
    {&portable_kernels, NULL},
#ifdef __x86_64__
    {&avx2_kernels, has_avx2},
#endif
};

const struct kernels *isa_level(size_t index)
{
    if (index >= COUNT_OF(levels) || (levels[index].available && !levels[index].available()))
        return NULL;
    return levels[index].kernels;
}

static size_t cap = COUNT_OF(levels) - 1;

bool isa_cap(const char *name, struct error *err)
{
    struct text names = {0};
    for (size_t index = 0; index < COUNT_OF(levels); index++) {
        if (strcmp(name, levels[index].kernels->isa) == 0) {
            cap = index;
            return true;
        }
        text_add(&names, "%s%s", index ? ", " : "", levels[index].kernels->isa);
    }
    return fail(err, ERR_INVALID, "\"%s\" is not an instruction set of this build, which has: %s",
                name, names.chars);
}

static const struct kernels *best;

static void choose_best(void)
{
    struct error err;
    const char *name = getenv("INFERD_ISA");
    if (name && *name && cap == COUNT_OF(levels) - 1 && !isa_cap(name, &err))
        log_warning("%s", err.message);
    for (size_t index = 0; index <= cap && isa_level(index); index++)
        best = levels[index].kernels;
}

const struct kernels *isa_best(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_best);
    return best;
}
