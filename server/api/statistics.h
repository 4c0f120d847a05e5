/* Triton's ModelStatistics. */
#pragma once

#include "api/exchange.h"

answer_fn model_statistics;
