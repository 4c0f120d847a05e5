/* Fails each of the library's allocations in turn, against the daemon at INFERD_SERVER. The linker
 * sends them here. A sanitizer build shows that nothing leaks. */
#include <inferd/graph.h>
#include <stdlib.h>

#include "expect.h"

static int allocations_left = -1;

#define WRAP(name, parameters, arguments)                                                          \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters;                                                                \
    void *__wrap_##name parameters                                                                 \
    {                                                                                              \
        return allocations_left-- == 0 ? NULL : __real_##name arguments;                           \
    }

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker sets the names */
WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *old, size_t size), (old, size))
WRAP(reallocarray, (void *old, size_t count, size_t size), (old, count, size))
WRAP(strdup, (const char *text), (text))
/* NOLINTEND(bugprone-reserved-identifier) */

static void keep_status(void *context, enum inferd_status status, const char *message,
                        struct inferd_result *result)
{
    (void)message;
    *(enum inferd_status *)context = status;
    inferd_free(result);
}

static bool use_the_library(void)
{
    static const float values[1000];
    struct inferd_tensor x = {"x", INFERD_FP32, 1, (int64_t[]){1000}, values, sizeof values};
    struct inferd_graph *graph = inferd_graph_new();
    inferd_graph_add_input(graph, &x);
    inferd_graph_add_output(graph, "x");
    struct inferd_client *client = NULL;
    enum inferd_status later = INFERD_UNKNOWN;
    bool failed =
        inferd_connect(getenv("INFERD_SERVER"), NULL, &client) ||
        inferd_load_graph(client, "short-of-memory", graph, NULL, NULL) ||
        inferd_execute(client, "short-of-memory", &x, 1, NULL, NULL) ||
        inferd_execute_async(client, "short-of-memory", &x, 1, NULL, keep_status, &later, NULL);
    while (inferd_process(client, -1) > 0)
        continue;
    inferd_close(client);
    inferd_graph_free(graph);
    return !failed && later == INFERD_OK;
}

START_TEST(a_failed_allocation_fails_a_call_and_nothing_else)
{
    int turn = 0;
    for (bool reached = true; reached; turn++) {
        allocations_left = turn;
        bool succeeded = use_the_library();
        reached = allocations_left < 0;
        allocations_left = -1;
        ck_assert_msg(succeeded != reached, "allocation %d", turn);
    }
    ck_assert_int_gt(turn, 20);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_failed_allocation_fails_a_call_and_nothing_else);
}
