/* The items that share a line. The prelude sets HAS_TEAMS to 0 where each works alone. */
#include "backends/gpu/kernels/reductions/lines_params.h"

/* One member's view. Its elements are at first + k * step for k < count; a team without work has none. */
struct team {
    int index, outer, piece, column;
    int length; /* of the piece */
    int member, members, spacing;
    int first, step, count;
    bool leads; /* true of one member in each team that has work */
};

INLINED struct team team_of(struct lines lines) {
    struct team team;
    int item = ITEM_IN_GROUP(0), members = HAS_TEAMS ? lines.members : 1;
    team.member = item / lines.spacing % members;
    team.members = members;
    team.spacing = lines.spacing;
    int index =
        GROUP(0) * (GROUP_SIZE(0) / members) + item / (lines.spacing * members) * lines.spacing + item % lines.spacing;
    bool has_work = index < lines.teams;
    team.index = has_work ? index : 0;
    team.column = team.index % lines.inner;
    team.piece = team.index / lines.inner % lines.pieces;
    team.outer = team.index / lines.inner / lines.pieces;

    int start = team.piece * lines.piece_length, left = lines.length - start;
    team.length = left < lines.piece_length ? left : lines.piece_length;
    team.count = has_work && team.member < team.length ? (team.length - team.member - 1) / members + 1 : 0;
    team.first = team.count ? (team.outer * lines.length + start + team.member) * lines.inner + team.column : 0;
    team.step = members * lines.inner;
    team.leads = has_work && team.member == 0;
    return team;
}
