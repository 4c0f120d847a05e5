/* Bearer tokens. Their file has "infer TOKEN" or "admin TOKEN" on each line, and # comments. */
#pragma once

#include "net/call.h"

/* No error shows any part of a line. */
struct tokens *tokens_parse(const char *text, size_t size, struct error *err);
struct tokens *tokens_read(const char *path, struct error *err);

/* ACCESS_OPEN for an unknown token. The time that it takes reveals nothing of the real ones. */
enum access tokens_access(const struct tokens *tokens, const char *token);

/* Accepts NULL. */
void tokens_free(struct tokens *tokens);
