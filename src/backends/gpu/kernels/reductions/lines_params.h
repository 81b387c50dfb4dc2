/* Work along the middle axis of x [outer][length][inner]. Each line, or each piece of one, has a team of items. */
#ifndef BACKENDS_GPU_KERNELS_REDUCTIONS_LINES_PARAMS_H
#define BACKENDS_GPU_KERNELS_REDUCTIONS_LINES_PARAMS_H

enum { LARGEST_GROUP = 256 };
#define LINE_LANES 16 /* of a CPU's vectors */

enum line_term { TERM_PLAIN, TERM_ABSOLUTE, TERM_SQUARE };

struct lines {
    int32_t length, inner;
    int32_t pieces, piece_length; /* the last piece may be shorter */
    int32_t teams;                /* numbered as [outer][pieces][inner] */
    /* Powers of two, whose product divides the group's size. A team's members lie `spacing` items apart, so that
     * neighbouring items read neighbouring elements. */
    int32_t members, spacing;
};

#endif
