/* The includer first defines the type `partial`, and `partial merge(int how, partial a, partial b)`. */
#include "backends/gpu/kernels/reductions/team.cl"

/* Gives every member the merger of all members' values, in a fixed order. The whole group must call it, with room for
 * LARGEST_GROUP values. */
FUNCTION partial team_merge(const struct team *team, LOCAL partial *room, int how, partial value) {
#if HAS_TEAMS
    int item = ITEM_IN_GROUP(0);
    room[item] = value;
    BARRIER();
    for (int reach = team->members / 2; reach > 0; reach /= 2) {
        if (team->member < reach)
            room[item] = merge(how, room[item], room[item + reach * team->spacing]);
        BARRIER();
    }
    value = room[item - team->member * team->spacing];
    BARRIER();
#endif
    return value;
}
