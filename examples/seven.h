/* The input of the C examples: a 7, drawn for the model in digits/. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { SIDE = 8, PIXELS = SIDE * SIDE, CLASSES = 10 };

static const int64_t image_shape[] = {1, 1, SIDE, SIDE};

static inline float pixel_of_seven(size_t index)
{
    static const char picture[] = "..####.."
                                  "..####.."
                                  "....##.."
                                  "..#####."
                                  "..####.."
                                  "...##..."
                                  "...#...."
                                  "..##....";
    return picture[index] == '#' ? 1 : 0;
}

static inline int best_class(const float *scores)
{
    int best = 0;
    for (int i = 1; i < CLASSES; i++)
        if (scores[i] > scores[best])
            best = i;
    return best;
}
