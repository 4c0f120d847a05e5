/* What the daemon promises of every input that it refuses. */
#pragma once

#include "base/error.h"
#include "fuzz/fuzz.h"

static inline void check_refusal(const struct error *err)
{
    REQUIRE(err->code != ERR_NONE && err->code != ERR_INTERNAL && *err->message, "code %d: %s\n",
            err->code, err->message);
}
