/* Takes the place of ops/tuned/isa/isa.c, with the levels that are emulated. */
#include "ops/tuned/isa/isa.h"

#include "base/checked.h"

void avxvnni_install(struct kernels *kernels);
void avx512_install(struct kernels *kernels);
void avx512vnni_install(struct kernels *kernels);
void avx512bf16_install(struct kernels *kernels);

static struct kernels levels[4];

__attribute__((constructor)) static void install_levels(void)
{
    avxvnni_install(&levels[0]);
    levels[0].isa = "avxvnni";
    avx512_install(&levels[1]);
    levels[1].isa = "avx512";
    avx512vnni_install(&levels[2]);
    levels[2].isa = "avx512vnni";
    levels[3] = levels[2];
    avx512bf16_install(&levels[3]);
    levels[3].isa = "avx512bf16";
}

const struct kernels *isa_level(size_t index)
{
    return index < COUNT_OF(levels) ? &levels[index] : NULL;
}

const struct kernels *isa_best(void)
{
    return &levels[COUNT_OF(levels) - 1];
}
