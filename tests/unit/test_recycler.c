#include "support/suite.h"

#include <malloc.h>
#include <stdlib.h>

#include "net/recycler.h"

START_TEST(blocks_that_nobody_takes_go_back_to_the_heap)
{
    /* Too large for glibc's own cache, whose blocks count as in use. */
    enum { SMALLEST = 2048, LARGEST = 4096, STEP = 16 };
    const size_t in_use = mallinfo2().uordblks;
    for (size_t size = SMALLEST; size <= LARGEST; size += STEP)
        recycler_give(malloc(size));
    recycler_empty();
    ck_assert_uint_lt(mallinfo2().uordblks, in_use + SMALLEST);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, blocks_that_nobody_takes_go_back_to_the_heap);
}
