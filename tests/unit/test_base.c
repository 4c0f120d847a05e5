#include "unit/builder.h"

#include <string.h>

#include "base/map.h"
#include "base/text.h"

START_TEST(an_error_gains_context_and_keeps_its_cause)
{
    static char huge[3 * ERROR_MESSAGE_SIZE];
    memset(huge, 'x', sizeof huge - 1);
    struct error err;
    error_set(&err, ERR_INVALID, "the cause");
    error_prefix(&err, "layer %d", 3);
    ck_assert_str_eq(err.message, "layer 3: the cause");
    error_prefix(&err, "%s", huge);
    ck_assert_ptr_nonnull(strstr(err.message, "the cause"));
    error_set(&err, ERR_INVALID, "%s", huge);
    ck_assert_str_eq(err.message + ERROR_MESSAGE_SIZE - sizeof "x...", "x...");
}
END_TEST

START_TEST(a_map_and_an_array_grow_in_an_arena)
{
    struct arena arena = {0};
    struct map map = {0};
    char **keys = NULL;
    for (size_t i = 0; i < 1000; i++) {
        keys = arena_grow(&arena, keys, i, sizeof *keys);
        keys[i] = arena_printf(&arena, "key %zu", i);
        ck_assert(map_put(&map, keys[i], keys[i]));
    }
    ck_assert_ptr_eq(map_get(&map, "key 0"), keys[0]);
    ck_assert_ptr_eq(map_get(&map, "key 999"), keys[999]);
    ck_assert_ptr_null(map_get(&map, "key 1000"));
    ck_assert_ptr_null(arena_array(&arena, SIZE_MAX / 2, 4));
    map_free(&map);
    arena_free(&arena);
}
END_TEST

START_TEST(malformed_utf8_is_repaired)
{
    /* Well formed; overlong; a surrogate; past U+10FFFF; cut off. */
    char text[] = "\xC3\xA9 \xC0\x80 \xED\xA0\x80 \xF4\x90\x80\x80 \xE2\x82";
    ck_assert(!utf8_is_valid(text));
    utf8_repair(text);
    ck_assert_str_eq(text, "\xC3\xA9 ?? ??? ???? ??");
    ck_assert(utf8_is_valid(text));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, an_error_gains_context_and_keeps_its_cause);
    tcase_add_test(tests, a_map_and_an_array_grow_in_an_arena);
    tcase_add_test(tests, malformed_utf8_is_repaired);
}
