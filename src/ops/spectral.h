/* Fourier transforms and their kin. A signal's last axis holds a real part and, if it has size 2, an imaginary one.
 * Lengths, steps and axes are integer scalars. */
#ifndef OPS_SPECTRAL_H
#define OPS_SPECTRAL_H

#include "ops/ops.h"

struct fourier_attrs {
    attr_bool inverse;
    attr_bool one_sided; /* the spectrum has only its first length / 2 + 1 bins; the inverse of one is real */
};

enum { DFT_X, DFT_AXIS, DFT_LENGTH };
extern const struct op op_dft; /* the axis is cut or padded with zeros to the length, which may be left out */

/* [batch, time, parts] to [batch, frames, bins, 2], never inverse. The window and the length may be left out. */
enum { STFT_X, STFT_STEP, STFT_WINDOW, STFT_LENGTH };
extern const struct op op_stft;

/* Triangular filters that are evenly spaced in mel, as float64 [length / 2 + 1, bands]. The edges are in hertz. */
enum { MEL_BANDS, MEL_LENGTH, MEL_SAMPLE_RATE, MEL_LOWER_EDGE, MEL_UPPER_EDGE, MEL_INPUT_COUNT };
extern const struct op op_mel_weights;

#endif
