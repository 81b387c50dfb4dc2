#include "backends/gpu/lines.h"

#include "base/arithmetic.h"

#include <stdio.h>

enum {
    CPU_GROUP = 16,       /* so many neighbouring columns share a cache line */
    COALESCED_ITEMS = 32, /* that read memory together on a GPU */
    GROUPS_PER_UNIT = 4,  /* to hide the latency of memory */
    FEWEST_MEMBER_TERMS = 4,
    FEWEST_PIECE_TERMS = 32, /* for each member; fewer are not worth another launch */
    CACHED_ROWS = 256        /* of a column, which a CPU still holds when the next column's turn comes */
};

static size_t power_of_two_within(size_t limit) {
    size_t power = 1;
    while (2 * power <= limit)
        power *= 2;
    return power;
}

static size_t group_size(const struct device_limits *limits) {
    return power_of_two_within(min_size(limits->group_size, limits->is_cpu ? CPU_GROUP : LARGEST_GROUP));
}

static size_t items_to_fill(const struct device_limits *limits) {
    return limits->units * GROUPS_PER_UNIT * group_size(limits);
}

struct lines whole_lines(const struct lowering *lowering, struct axis_split split) {
    const struct device_limits *limits = limits_of(lowering);
    size_t teams = split.outer * split.inner, group = group_size(limits), members = 1;
    size_t spacing = power_of_two_within(min_size(min_size(split.inner, COALESCED_ITEMS), group));
    size_t most = limits->is_cpu ? 1 : min_size(group / spacing, split.length / FEWEST_MEMBER_TERMS);
    while (2 * members <= most && (members * spacing < COALESCED_ITEMS || teams * members < items_to_fill(limits)))
        members *= 2;
    return (struct lines){.length = (int32_t)split.length,
                          .inner = (int32_t)split.inner,
                          .pieces = 1,
                          .piece_length = (int32_t)split.length,
                          .teams = (int32_t)teams,
                          .members = (int32_t)members,
                          .spacing = (int32_t)spacing};
}

struct lines lines_in_pieces(const struct lowering *lowering, struct axis_split split) {
    const struct device_limits *limits = limits_of(lowering);
    struct lines lines = whole_lines(lowering, split);
    size_t members = (size_t)lines.members, pieces = items_to_fill(limits) / ((size_t)lines.teams * members);
    if (limits->is_cpu && split.inner > 1)
        pieces = max_size(pieces, split.length / CACHED_ROWS);
    pieces = min_size(pieces, split.length / (limits->is_cpu ? CACHED_ROWS : members * FEWEST_PIECE_TERMS));
    if (pieces > 1) {
        size_t piece_length = round_up(divide_up(split.length, pieces), members);
        lines.piece_length = (int32_t)piece_length;
        lines.pieces = (int32_t)divide_up(split.length, piece_length);
        lines.teams *= lines.pieces;
    }
    return lines;
}

void launch_teams(struct lowering *lowering, const struct lines *lines, struct gpu_launch launch) {
    const struct device_limits *limits = limits_of(lowering);
    size_t group = group_size(limits);
    char prelude[128];
    (void)snprintf(prelude, sizeof prelude, "#define HAS_TEAMS %d\n%s", !limits->is_cpu,
                   launch.prelude ? launch.prelude : "");
    launch.prelude = prelude;
    launch.grid = (struct grid){{divide_up((size_t)lines->teams, group / (size_t)lines->members)}, {group}};
    gpu_launch(lowering, launch);
}
