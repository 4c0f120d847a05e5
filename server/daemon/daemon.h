/* Wires the parts of the daemon together. */
#pragma once

#include "daemon/settings.h"

/* Serves until a signal stops it. False if it could not start. */
bool daemon_run(const struct settings *settings, struct error *err);
