#include <zlib.h>

#include "net/io/inflater.h"
#include "support/suite.h"

enum { PLAIN_BYTES = 100 << 10, BACKLOG = 6 };

static void note_done(struct inflater *inflater)
{
    *(bool *)inflater->context = true;
}

static void start(struct background *set, uv_loop_t *loop, struct inflater *inflater,
                  enum priority priority, void *is_done)
{
    static const uint8_t plain[PLAIN_BYTES];
    uint8_t packed[1024];
    uLongf size = sizeof packed;
    ck_assert_int_eq(compress(packed, &size, plain, sizeof plain), Z_OK);
    *inflater = (struct inflater){
        .limit = PLAIN_BYTES, .priority = priority, .done = note_done, .context = is_done};
    struct error err;
    ck_assert(message_begin(&inflater->message, size, &err));
    ck_assert(message_append(&inflater->message, packed, size, &err));
    inflater_start(set, loop, inflater);
}

START_TEST(each_priority_starts_ahead_of_the_backlog_below_it)
{
    uv_loop_t loop;
    uv_loop_init(&loop);
    struct background set = {0};
    static struct inflater inflaters[PRIORITY_COUNT][BACKLOG];
    bool is_done[PRIORITY_COUNT][BACKLOG] = {0};
    for (int priority = PRIORITY_LOW; priority >= PRIORITY_HIGH; priority--) {
        for (size_t i = 0; i < BACKLOG; i++)
            start(&set, &loop, &inflaters[priority][i], priority, &is_done[priority][i]);
        ck_assert(inflaters[priority][0].job.has_started);
        ck_assert(inflater_cancel(&inflaters[priority][BACKLOG - 1]));
    }
    uv_run(&loop, UV_RUN_DEFAULT);
    for (int priority = 0; priority < PRIORITY_COUNT; priority++) {
        for (size_t i = 0; i < BACKLOG; i++) {
            ck_assert_int_eq(is_done[priority][i], i < BACKLOG - 1);
            ck_assert_int_eq(inflaters[priority][i].message.size == PLAIN_BYTES, i < BACKLOG - 1);
            message_free(&inflaters[priority][i].message);
        }
    }
    uv_loop_close(&loop);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, each_priority_starts_ahead_of_the_backlog_below_it);
}
