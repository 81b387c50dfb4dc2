#ifndef OPS_DROPOUT_H
#define OPS_DROPOUT_H

#include "graph/op.h"

/* The mask of a dropout that is told at run time whether it trains: one bool, true. It fails if anything is to be
 * dropped. */
extern const struct op op_dropout_mask; /* whether it trains, the ratio */

#endif
