#include "probe/sizes.h"

#include "base/arithmetic.h"

int32_t choose_extent(struct choices *choices, int64_t limit) {
    struct random *random = choices->random;
    limit = max_int(limit, 1);
    int32_t edge = ONE_OF(random, 2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 640, 1280, 8192, 40000);
    int32_t extent = edge + random_int(random, -1, 1);
    return choose(choices, 1, limit, extent <= limit ? extent : random_int(random, 1, limit));
}

assay_shape choose_shape(struct choices *choices, int rank, int32_t limit) {
    assay_shape shape = {.rank = rank};
    int first = rank ? choose_int(choices, 0, rank - 1) : 0;
    for (int i = 0; i < rank; i++) {
        int32_t extent = choose_extent(choices, i == 0 ? limit : min_int(limit, 33));
        shape.dims[(first + i) % rank] = extent;
        limit /= extent;
    }
    return shape;
}

assay_shape choose_narrowing(struct choices *choices, assay_shape shape) {
    int dropped = choose_one_in(choices, 3) ? choose_int(choices, 0, shape.rank) : 0;
    assay_shape narrow = {.rank = shape.rank - dropped};
    for (int i = 0; i < narrow.rank; i++)
        narrow.dims[i] = choose_one_in(choices, 3) ? 1 : shape.dims[dropped + i];
    return narrow;
}

int32_t choose_axis(struct choices *choices, int rank) {
    return rank ? choose_int(choices, -rank, rank - 1) : 0;
}

struct window choose_window(struct choices *choices, int rank) {
    struct window window = UNIT_WINDOW;
    window.padding = CHOOSE(choices, PADDING_EXPLICIT, PADDING_EXPLICIT, PADDING_SAME_UPPER, PADDING_SAME_LOWER);
    for (int i = 0; i < rank; i++) {
        window.size[i] = rank == 3 ? choose_int(choices, 1, 3) : CHOOSE(choices, 1, 2, 3, 3, 4, 5, 7);
        window.stride[i] = CHOOSE(choices, 1, 1, 1, 2, 2, 3);
        window.dilation[i] = CHOOSE(choices, 1, 1, 1, 2);
        if (window.padding == PADDING_EXPLICIT) {
            window.pad_begin[i] = choose_int(choices, 0, window.size[i]);
            window.pad_end[i] = choose_int(choices, 0, window.size[i]);
        }
    }
    return window;
}

assay_shape spatial_shape(int64_t first, int64_t channels, int rank, const int64_t *extents, enum layout layout) {
    assay_shape shape = {2 + rank, {first, channels}};
    for (int i = 0; i < rank; i++)
        shape.dims[2 + i] = extents[i];
    struct permutation to_last = permutation_to_channels_last(shape.rank);
    return layout == CHANNELS_LAST ? shape_permute(&shape, &to_last) : shape;
}
