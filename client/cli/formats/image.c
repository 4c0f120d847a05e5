#include "cli/formats/image.h"

#include <math.h>
#include <stb_image.h>
#include <string.h>

#include "cli/formats/orientation.h"
#include "cli/problem.h"

#if __has_include(<stb_image_resize2.h>)
#include <stb_image_resize2.h>

static bool resample(const struct image *from, const struct image *to)
{
    /* The plain layouts are numbered by their channels. */
    stbir_pixel_layout layout = from->channels == 4 ? STBIR_4CHANNEL : from->channels;
    return stbir_resize(from->pixels, from->width, from->height, 0, to->pixels, to->width,
                        to->height, 0, layout, from->deep ? STBIR_TYPE_UINT16 : STBIR_TYPE_UINT8,
                        STBIR_EDGE_CLAMP, STBIR_FILTER_TRIANGLE) != NULL;
}
#else
#include <stb_image_resize.h>

static bool resample(const struct image *from, const struct image *to)
{
    return stbir_resize(from->pixels, from->width, from->height, 0, to->pixels, to->width,
                        to->height, 0, from->deep ? STBIR_TYPE_UINT16 : STBIR_TYPE_UINT8,
                        from->channels, STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP,
                        STBIR_EDGE_CLAMP, STBIR_FILTER_TRIANGLE, STBIR_FILTER_TRIANGLE,
                        STBIR_COLORSPACE_LINEAR, NULL) != 0;
}
#endif

enum { MAX_PIXELS = 1 << 28 };

static size_t pixel_size(const struct image *image)
{
    return (size_t)image->channels * (image->deep ? sizeof(uint16_t) : 1);
}

bool is_image(struct bytes content)
{
    return starts_with(content, "\x89PNG\r\n\x1A\n") || starts_with(content, "\xFF\xD8\xFF") ||
           (starts_with(content, "BM") &&
            memchr(content.data, '\0', content.size)); /* not "BMI," */
}

/* stb_image reads zeros past the end of a file, and so makes up the rest of a picture that was cut
 * short. Feeding it by callback shows when it does. */
struct reader {
    struct bytes rest;
    bool overrun;
};

static void skip_bytes(void *self, int count)
{
    struct reader *reader = self;
    size_t size = (size_t)count < reader->rest.size ? (size_t)count : reader->rest.size;
    reader->rest = (struct bytes){reader->rest.data + size, reader->rest.size - size};
}

static int read_bytes(void *self, char *out, int count)
{
    struct reader *reader = self;
    struct bytes before = reader->rest;
    reader->overrun |= count > 0 && before.size == 0;
    skip_bytes(reader, count);
    memcpy(out, before.data, before.size - reader->rest.size);
    return (int)(before.size - reader->rest.size);
}

static int at_end(void *self)
{
    return ((struct reader *)self)->rest.size == 0;
}

static void set_sample(const struct image *image, size_t index, uint64_t value)
{
    if (image->deep)
        ((uint16_t *)(void *)image->pixels)[index] = (uint16_t)value;
    else
        image->pixels[index] = (uint8_t)value;
}

/* From RGBA, in place. Grey is ITU-R 601 luma, rounded, as in Pillow. */
static void reduce_channels(struct image *image, int channels)
{
    const uint64_t white = image_white(image);
    size_t out = 0;
    for (size_t i = 0; i < (size_t)image->width * (size_t)image->height; i++) {
        const uint64_t alpha = image_sample(image, i * 4 + 3);
        uint64_t rgb[3];
        for (size_t c = 0; c < 3; c++) {
            rgb[c] = image_sample(image, i * 4 + c);
            if (alpha != white)
                rgb[c] = (rgb[c] * alpha + white * (white - alpha) + white / 2) / white;
        }
        if (channels == 1)
            rgb[0] = (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000;
        for (int c = 0; c < (channels == 1 ? 1 : 3); c++)
            set_sample(image, out++, rgb[c]);
    }
    image->channels = channels;
}

static void turn_upright(struct image *image, struct orientation turn)
{
    if (!turn.reverse_x && !turn.reverse_y && !turn.transpose)
        return;
    const size_t width = (size_t)image->width;
    const size_t height = (size_t)image->height;
    const size_t pixel = pixel_size(image);
    uint8_t *upright = pool_array(width * height, pixel);
    for (size_t y = 0; y < height; y++) {
        for (size_t x = 0; x < width; x++) {
            const size_t column = turn.reverse_x ? width - 1 - x : x;
            const size_t row = turn.reverse_y ? height - 1 - y : y;
            const size_t to = turn.transpose ? column * height + row : row * width + column;
            memcpy(upright + to * pixel, image->pixels + (y * width + x) * pixel, pixel);
        }
    }
    image->pixels = upright;
    image->width = (int)(turn.transpose ? height : width);
    image->height = (int)(turn.transpose ? width : height);
}

bool image_decode(struct bytes content, int channels, struct image *image)
{
    static const stbi_io_callbacks callbacks = {read_bytes, skip_bytes, at_end};
    struct reader reader = {content};
    *image = (struct image){
        .channels = 4,
        .deep = stbi_is_16_bit_from_callbacks(&callbacks, &(struct reader){content}),
    };
    int *width = &image->width;
    int *height = &image->height;
    image->pixels =
        image->deep ? (uint8_t *)stbi_load_16_from_callbacks(&callbacks, &reader, width, height,
                                                             &(int){0}, 4)
                    : stbi_load_from_callbacks(&callbacks, &reader, width, height, &(int){0}, 4);
    if (image->pixels)
        pool_adopt(image->pixels, stbi_image_free);
    if (reader.overrun)
        return problem("the image is cut short");
    if (!image->pixels) {
        const char *reason = stbi_failure_reason();
        return problem("the image is damaged, cut short or of a rare kind (%s)",
                       reason ? reason : "unknown");
    }
    if (image->width <= 0 || image->height <= 0)
        return problem("the image has no pixels");
    if (channels != image->channels)
        reduce_channels(image, channels);
    turn_upright(image, orientation_of(content));
    return true;
}

bool image_resize(struct image *image, double width, double height)
{
    if (width < 1 || height < 1 || width * height > MAX_PIXELS)
        return problem("cannot resize the image to %.0fx%.0f pixels", width, height);
    struct image resized = {(int)width, (int)height, image->channels, image->deep};
    if (resized.width == image->width && resized.height == image->height)
        return true;
    resized.pixels =
        pool_array((size_t)resized.width * (size_t)resized.height, pixel_size(&resized));
    if (!resample(image, &resized))
        pool_exhausted();
    *image = resized;
    return true;
}

void image_crop_centre(struct image *image, int width, int height)
{
    /* Halves round to even, as in torchvision. */
    size_t left = (size_t)nearbyint((image->width - width) / 2.0);
    size_t top = (size_t)nearbyint((image->height - height) / 2.0);
    size_t pixel = pixel_size(image);
    size_t row = (size_t)width * pixel;
    for (size_t y = 0; y < (size_t)height; y++)
        memmove(image->pixels + y * row,
                image->pixels + ((top + y) * (size_t)image->width + left) * pixel, row);
    image->width = width;
    image->height = height;
}
