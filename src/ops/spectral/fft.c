/* Radix 2. Any other length becomes a circular convolution with a chirp, by Bluestein's nk = (n² + k² - (k - n)²) / 2.
 */
#include "ops/spectral/fft.h"

#include <math.h>
#include <string.h>

static size_t padded_length(size_t length) {
    size_t least = length & (length - 1) ? 2 * length - 1 : length, padded = 1;
    while (padded < least)
        padded *= 2;
    return padded;
}

size_t fft_scratch_bytes(size_t length) {
    size_t padded = padded_length(length);
    return (2 * padded + padded / 2 + length) * sizeof(struct phasor);
}

static struct phasor multiply(struct phasor a, struct phasor b) {
    return (struct phasor){a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

static struct phasor conjugate(struct phasor a) {
    return (struct phasor){a.real, -a.imaginary};
}

/* exp(-2 pi i * part / whole) */
static struct phasor turn(size_t part, size_t whole) {
    double angle = 2 * M_PI * (double)part / (double)whole;
    return (struct phasor){cos(angle), -sin(angle)};
}

static void reverse_bits(struct phasor *values, size_t count) {
    for (size_t i = 1, reversed = 0; i < count; i++) {
        size_t bit = count / 2;
        for (; reversed & bit; bit /= 2)
            reversed ^= bit;
        reversed |= bit;
        if (i < reversed) {
            struct phasor first = values[i];
            values[i] = values[reversed];
            values[reversed] = first;
        }
    }
}

static void transform_padded(const struct fft *fft, struct phasor *values) {
    reverse_bits(values, fft->padded);
    for (size_t half = 1, stride = fft->padded / 2; half < fft->padded; half *= 2, stride /= 2)
        for (struct phasor *group = values; group < values + fft->padded; group += 2 * half)
            for (size_t i = 0; i < half; i++) {
                struct phasor even = group[i], odd = multiply(group[half + i], fft->twiddles[i * stride]);
                group[i] = (struct phasor){even.real + odd.real, even.imaginary + odd.imaginary};
                group[half + i] = (struct phasor){even.real - odd.real, even.imaginary - odd.imaginary};
            }
}

struct fft fft_start(size_t length, void *scratch) {
    struct fft fft = {.values = scratch, .length = length, .padded = padded_length(length)};
    fft.filter = fft.values + fft.padded;
    fft.twiddles = fft.filter + fft.padded;
    fft.chirp = fft.twiddles + fft.padded / 2;
    for (size_t i = 0; i < fft.padded / 2; i++)
        fft.twiddles[i] = turn(i, fft.padded);
    if (fft.padded == length)
        return fft;

    memset(fft.filter, 0, fft.padded * sizeof *fft.filter);
    double scale = 1 / (double)fft.padded; /* of the convolution's inverse transform */
    for (size_t i = 0, square = 0; i < length; square = (square + 2 * i++ + 1) % (2 * length)) {
        fft.chirp[i] = turn(square, 2 * length);
        fft.filter[i] = fft.filter[(fft.padded - i) % fft.padded] =
            multiply(conjugate(fft.chirp[i]), (struct phasor){scale, 0});
    }
    transform_padded(&fft, fft.filter);
    return fft;
}

void fft_forward(const struct fft *fft) {
    struct phasor *values = fft->values;
    if (fft->padded == fft->length) {
        transform_padded(fft, values);
        return;
    }
    for (size_t i = 0; i < fft->padded; i++)
        values[i] = i < fft->length ? multiply(values[i], fft->chirp[i]) : (struct phasor){0, 0};
    transform_padded(fft, values);
    for (size_t i = 0; i < fft->padded; i++)
        values[i] = conjugate(multiply(values[i], fft->filter[i]));
    transform_padded(fft, values);
    for (size_t i = 0; i < fft->length; i++)
        values[i] = multiply(conjugate(values[i]), fft->chirp[i]);
}
