/* The discrete Fourier transform in double, in O(n log n) for any length. */
#ifndef OPS_SPECTRAL_FFT_H
#define OPS_SPECTRAL_FFT_H

#include <stddef.h>

struct phasor {
    double real, imaginary;
};

struct fft {
    struct phasor *values; /* the first `length` are transformed in place */
    size_t length, padded; /* the second is a power of two */
    struct phasor *twiddles, *chirp, *filter;
};

size_t fft_scratch_bytes(size_t length);
/* The length is positive. */
struct fft fft_start(size_t length, void *scratch);
void fft_forward(const struct fft *fft);

#endif
