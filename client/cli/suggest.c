#include "cli/suggest.h"

#include <ctype.h>
#include <string.h>

#include "cli/pool.h"

enum { MAX_LENGTH = 256, MIN_PART_LENGTH = 3 };

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static bool same(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, replacements and swaps of neighbours, ignoring case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t rows[3][MAX_LENGTH + 1] = {0};
    for (size_t i = 0; i <= a_length; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3];
        for (size_t j = 0; j <= b_length; j++) {
            row[j] = i + j;
            if (i > 0 && j > 0)
                row[j] = smaller(smaller(above[j], row[j - 1]) + 1,
                                 above[j - 1] + !same(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
                row[j] = smaller(row[j], rows[(i + 1) % 3][j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *name)
{
    suggestion->is_exact |= strcmp(suggestion->typed, name) == 0;
    const char *typed = suggestion->typed + strspn(suggestion->typed, "-");
    const char *bare = name + strspn(name, "-");
    size_t typed_length = strlen(typed);
    size_t length = strlen(bare);
    if (typed_length > MAX_LENGTH || length > MAX_LENGTH)
        return;
    size_t distance = edit_distance(typed, typed_length, bare, length);
    bool overlaps = smaller(typed_length, length) >= MIN_PART_LENGTH &&
                    (strcasestr(bare, typed) || strcasestr(typed, bare) == typed);
    bool is_close = distance <= (typed_length + 1) / 3 || overlaps;
    if (is_close && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = name;
        suggestion->distance = distance;
    }
}

const char *suggestion_text(const struct suggestion *suggestion)
{
    return suggestion->best ? format("; did you mean \"%s\"?", suggestion->best) : "";
}
