/* The requests that wait, and the order in which they get a worker. Nothing here locks.
 *
 * Each model has a line for each priority. Lines share the workers' time by fair queuing: a turn
 * moves a line's clock on by what it costs, and the line whose next turn would end first goes. So a
 * slow model cannot crowd out a quick one, and no priority starves. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include "models/scheduling.h"

enum priority { PRIORITY_HIGH, PRIORITY_NORMAL, PRIORITY_LOW, PRIORITY_COUNT };

/* While both wait, a priority gets this many times the time of the next. */
enum { PRIORITY_RATIO = 8 };

#define NEVER INT64_MAX

struct waiter {
    int64_t rows;                /* 0 if it cannot be joined with another */
    int64_t arrived, expires_at; /* by clock_now() */
    struct line *line;           /* NULL unless it waits */
    TAILQ_ENTRY(waiter) link;
};
TAILQ_HEAD(waiters, waiter);

struct line {
    struct queue *queue;
    enum priority priority;
    struct waiters waiters;
    size_t length;
    int64_t rows;
    uint64_t clock; /* may wrap around */
    LIST_ENTRY(line) link;
};

/* One model's. Zeroed, it is ready for use. */
struct queue {
    const struct scheduling *scheduling;
    struct line lines[PRIORITY_COUNT];
    size_t length;
    size_t reserved;         /* places for requests that are not decoded yet */
    _Atomic int64_t turn_ns; /* a moving average; 0 before the first turn */
};

/* All models'. Zeroed, it is ready for use. */
struct queues {
    LIST_HEAD(, line) occupied;
    uint64_t clock;
};

/* `number` is Triton's; 0, or one that the model does not have, is its default. */
enum priority priority_of(const struct scheduling *scheduling, uint64_t number);

void queues_add(struct queues *queues, struct queue *queue, enum priority priority,
                struct waiter *waiter);
void queues_remove(struct waiter *waiter);

/* The config's number, or else the operator's. */
int64_t most_batch_rows(const struct scheduling *scheduling);

/* When an occupied line stops waiting for company; 0 if it does not wait. */
int64_t line_ready_at(const struct line *line);

/* A turn that is under way. */
struct running {
    const struct line *line;
    int64_t ns; /* so far */
};

/* The line whose turn it is, among those that are ready at `now`; NULL if none is. With `running`,
 * only among those that deserve to interrupt it. */
struct line *queues_next(const struct queues *queues, int64_t now, const struct running *running);

/* Begins a turn of the line, and returns its first waiter. */
struct waiter *queues_take(struct queues *queues, struct line *line);

/* How long a turn takes. These need no lock. */
int64_t queue_expected_ns(const struct queue *queue);
void queue_record_turn(struct queue *queue, int64_t ns);
