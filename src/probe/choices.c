#include "probe/choices.h"

#include "base/arithmetic.h"

int32_t choose(struct choices *choices, int64_t low, int64_t high, int64_t drawn) {
    struct record *made = choices->made;
    if (!made)
        return (int32_t)drawn;
    if (made->count == MAX_CHOICES)
        return (int32_t)low;
    if (choices->given)
        drawn = low + (made->count < choices->given->count ? choices->given->values[made->count] : 0);
    drawn = clamp_int(drawn, low, high);
    made->values[made->count++] = (int32_t)(drawn - low);
    return (int32_t)drawn;
}
