/* Running requests: one alone, or several joined along their first axis. */
#pragma once

#include "models/inference.h"
#include "models/scheduler.h"

/* Whether two requests to one model differ in shape by no more than their rows. */
bool batch_fits(const struct inference *a, const struct inference *b);

/* Runs `first` with what company it can get, and ends them all. */
void batch_run(struct turn *turn, struct inference *first);
