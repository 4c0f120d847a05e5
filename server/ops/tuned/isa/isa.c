#include "ops/tuned/isa/isa.h"

#include <pthread.h>
#include <string.h>

#include "base/checked.h"
#include "base/text.h"
#include "ops/tuned/isa/features.h"

/* The instruction sets of this build, as X(name, the features that it needs). Each writes its
 * kernels over those of the sets before it. */
#define FOR_EACH_SET(X) X(portable, 0) FOR_EACH_OWN_SET(X)

#if defined(__x86_64__)
enum { NEEDS_AVX512 = FEATURE_AVX2 | FEATURE_AVX512 };
#ifdef WITHOUT_AVX512
#define FOR_EACH_AVX512_SET(X)
#else
#define FOR_EACH_AVX512_SET(X)                                                                     \
    X(avx512, NEEDS_AVX512)                                                                        \
    X(avx512vnni, NEEDS_AVX512 | FEATURE_AVX512_VNNI)                                              \
    X(avx512bf16, NEEDS_AVX512 | FEATURE_AVX512_VNNI | FEATURE_AVX512_BF16)
#endif
#define FOR_EACH_OWN_SET(X)                                                                        \
    X(avx2, FEATURE_AVX2) X(avxvnni, FEATURE_AVX2 | FEATURE_AVX_VNNI) FOR_EACH_AVX512_SET(X)
#elif defined(__aarch64__)
#define FOR_EACH_OWN_SET(X)                                                                        \
    X(neon, FEATURE_NEON)                                                                          \
    X(neondot, FEATURE_NEON | FEATURE_NEON_DOT)                                                    \
    X(neoni8mm, FEATURE_NEON | FEATURE_NEON_DOT | FEATURE_NEON_I8MM)                               \
    X(neonbf16, FEATURE_NEON | FEATURE_NEON_DOT | FEATURE_NEON_BF16)
#else
#define FOR_EACH_OWN_SET(X)
#endif

#define PROTOTYPE(name, needs) void name##_install(struct kernels *kernels);
FOR_EACH_SET(PROTOTYPE)

static const struct instruction_set {
    const char *name;
    unsigned needs;
    void (*install)(struct kernels *kernels);
} sets[] = {
#define ROW(name, needs) {#name, needs, name##_install},
    FOR_EACH_SET(ROW)};

static bool allows(unsigned features, const struct instruction_set *set)
{
    return (set->needs & ~features) == 0;
}

/* They take the name of the last set that is allowed. */
static struct kernels kernels_for(unsigned features)
{
    struct kernels kernels = {0};
    for (const struct instruction_set *set = sets; set < sets + COUNT_OF(sets); set++) {
        if (allows(features, set)) {
            set->install(&kernels);
            kernels.isa = set->name;
        }
    }
    return kernels;
}

static struct kernels levels[COUNT_OF(sets)];
static size_t level_count;

static void find_levels(void)
{
    const unsigned features = processor_features();
    for (const struct instruction_set *set = sets; set < sets + COUNT_OF(sets); set++)
        if (allows(features, set))
            levels[level_count++] = kernels_for(set->needs);
}

const struct kernels *isa_level(size_t index)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_levels);
    return index < level_count ? &levels[index] : NULL;
}

static const struct instruction_set *find_set(const char *name, size_t length, struct error *err)
{
    struct text names = {0};
    for (const struct instruction_set *set = sets; set < sets + COUNT_OF(sets); set++) {
        if (strlen(set->name) == length && memcmp(name, set->name, length) == 0)
            return set;
        text_add_item(&names, "%s", set->name);
    }
    return fail_null(err, ERR_INVALID,
                     "\"%.*s\" is not an instruction set of this build, which has: %s", (int)length,
                     name, names.chars);
}

static unsigned cap = ~0U;

bool isa_cap(const char *names, struct error *err)
{
    unsigned allowed = 0;
    do {
        const size_t length = strcspn(names, ",");
        const struct instruction_set *set = find_set(names, length, err);
        if (!set)
            return false;
        allowed |= set->needs;
        names += length;
    } while (*names++);
    cap = allowed;
    return true;
}

static struct kernels best;

static void choose_best(void)
{
    best = kernels_for(processor_features() & cap);
}

const struct kernels *isa_best(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_best);
    return &best;
}
