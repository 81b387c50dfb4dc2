/* A small picture of where the differing elements of a tensor lie. */
#include "verify/compare.h"

struct tally {
    uint64_t wrong, all;
};

static assay_map_axis cut_axis(const assay_shape *shape, int axis, int64_t most_cells) {
    int64_t extent = shape->dims[axis], span = (extent + most_cells - 1) / most_cells;
    return (assay_map_axis){axis, (int32_t)((extent + span - 1) / span), span};
}

static void choose_axes(const assay_shape *shape, int channel_axis, assay_error_map *map) {
    /* Those that are worth drawing, from the last. The channels join a plane only if it lacks a side. */
    int axes[ASSAY_MAX_RANK], count = 0;
    bool has_channels = channel_axis >= 0 && channel_axis < shape->rank && shape->dims[channel_axis] > 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--)
        if (shape->dims[axis] > 1 && axis != channel_axis)
            axes[count++] = axis;
    if (has_channels && count < 2)
        axes[count++] = channel_axis;
    map->channel_axis = channel_axis;
    if (count >= 2) {
        map->columns = cut_axis(shape, axes[0], ASSAY_MAP_SIDE);
        map->rows = cut_axis(shape, axes[1], ASSAY_MAP_SIDE);
    }
    if (count >= 1)
        map->across = cut_axis(shape, has_channels ? channel_axis : axes[count > 2 ? 2 : 0], ASSAY_MAP_STRIP);
}

static int64_t cell_of(const assay_map_axis *axis, const int64_t *index) {
    return axis->cells ? index[axis->axis] / axis->span : 0;
}

static uint8_t share_of(struct tally tally) {
    return (uint8_t)(tally.wrong ? (UINT8_MAX * tally.wrong + tally.all - 1) / tally.all : 0);
}

bool map_places(const bool *differs, int channel_axis, struct arena *scratch, assay_difference *difference) {
    assay_error_map *map = &difference->map;
    struct tally *plane = ARENA_ARRAY(scratch, struct tally, sizeof map->plane);
    struct tally *strip = ARENA_ARRAY(scratch, struct tally, sizeof map->strip);
    if (!plane || !strip)
        return false;
    choose_axes(&difference->shape, channel_axis, map);

    int64_t index[ASSAY_MAX_RANK] = {0};
    do {
        struct tally *cell = &plane[cell_of(&map->rows, index) * ASSAY_MAP_SIDE + cell_of(&map->columns, index)];
        struct tally *slice = &strip[cell_of(&map->across, index)];
        *cell = (struct tally){cell->wrong + *differs, cell->all + 1};
        *slice = (struct tally){slice->wrong + *differs, slice->all + 1};
        differs++;
    } while (shape_next_index(&difference->shape, index));

    for (int row = 0; row < map->rows.cells; row++)
        for (int column = 0; column < map->columns.cells; column++)
            map->plane[row][column] = share_of(plane[row * ASSAY_MAP_SIDE + column]);
    for (int cell = 0; cell < map->across.cells; cell++)
        map->strip[cell] = share_of(strip[cell]);
    return true;
}
