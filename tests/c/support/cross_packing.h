/* Holds lowering for an instruction set from elsewhere against that set's own. */
#ifndef SUPPORT_CROSS_PACKING_H
#define SUPPORT_CROSS_PACKING_H

#include "support/network.h"

/* Whether the two plan the same launches on the same constant bytes. The network must be of one stage. */
bool packs_alike_across(const struct network *network, const struct backend *native);

#endif
