/* Running sums of the prelude's type `element`. A team takes its line in stretches, of an element for each member. */
#include "backends/gpu/kernels/reductions/order_params.h"
#include "backends/gpu/kernels/reductions/team.cl"

KERNEL(running_sum, struct running_sum_params) {
    SHARED element room[LARGEST_GROUP];
    struct team team = team_of(p.lines);
    int item = ITEM_IN_GROUP(0), line = team.outer * p.lines.length * p.lines.inner + team.column;
    int stretches = (p.lines.length - 1) / team.members + 1;
    element carried = 0;
    for (int k = 0; k < stretches; k++) {
        /* An exclusive sum is the inclusive one of the elements moved along by one. */
        int step = team.member + k * team.members, source = step - p.is_exclusive;
        element sum = 0;
        if (k < team.count && source >= 0)
            sum = OPERAND(const element,
                          1)[line + (p.is_reversed ? p.lines.length - 1 - source : source) * p.lines.inner];
        element total = sum;
#if HAS_TEAMS
        room[item] = sum;
        BARRIER();
        for (int reach = 1; reach < team.members; reach *= 2) {
            sum += team.member >= reach ? room[item - reach * team.spacing] : 0;
            BARRIER();
            room[item] = sum;
            BARRIER();
        }
        total = room[item + (team.members - 1 - team.member) * team.spacing];
        BARRIER();
#endif
        if (k < team.count)
            OPERAND(element, 0)
        [line + (p.is_reversed ? p.lines.length - 1 - step : step) * p.lines.inner] = carried + sum;
        carried += total;
    }
}
