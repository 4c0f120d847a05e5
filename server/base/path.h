/* Paths as text. */
#pragma once

#include "base/arena.h"

/* False for an absolute path, and for one with "..". Links are not looked at. */
bool path_stays_inside(const char *path);

/* These return NULL when memory runs out, and so when they are given NULL. */

/* Either part may be empty. */
const char *path_join(struct arena *arena, const char *folder, const char *name);

/* All but the last part; empty if there is only one. */
const char *path_folder(struct arena *arena, const char *path);

/* The last part. */
const char *path_name(const char *path);
