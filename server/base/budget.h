/* The memory that requests hold, all together: bodies, working memories, and replies that wait for
 * their readers. It is bounded by limits.memory_bytes. Safe on any thread. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* For new work. It leaves a quarter of the limit, so that what was accepted can finish. */
bool budget_admit(size_t bytes, struct error *err);

/* For work that was accepted. */
bool budget_take(size_t bytes, struct error *err);

/* For memory that exists already, so that new work is refused in its place. */
void budget_add(size_t bytes);

void budget_release(size_t bytes);

/* For memory that is kept for later requests, which may take a quarter of the limit. If this fails,
 * free it. */
bool budget_keep(size_t bytes);
void budget_release_kept(size_t bytes);

/* Without what is kept. */
size_t budget_used(void);
