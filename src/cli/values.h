/* Parsers for the values of flags. Each stores into a field of its own type, or quits saying what it expected. */
#ifndef CLI_VALUES_H
#define CLI_VALUES_H

#include "settings.h"

typedef void parse_fn(const char *flag, const char *value, void *field);

parse_fn parse_switch;         /* bool */
parse_fn parse_string;         /* const char * */
parse_fn parse_folder;         /* const char *: one that exists, or a free name */
parse_fn parse_repeated;       /* struct words */
parse_fn parse_count;          /* size_t, from 1 */
parse_fn parse_size;           /* size_t, in bytes */
parse_fn parse_seed;           /* uint64_t */
parse_fn parse_tolerance;      /* struct optional_real */
parse_fn parse_amount;         /* double, from 0 */
parse_fn parse_positive;       /* double, above 0 */
parse_fn parse_share;          /* double, between 0 and 1 */
parse_fn parse_budget;         /* double, likewise, or from a percentage */
parse_fn parse_rounding;       /* struct optional_rounding */
parse_fn parse_shape;          /* assay_shape */
parse_fn parse_channel_values; /* assay_channel_values */
parse_fn parse_range;          /* assay_image_options */
parse_fn parse_channel_order;  /* bool: BGR */
parse_fn parse_layout;         /* assay_layout */
parse_fn parse_filter;         /* assay_image_filter */
parse_fn parse_calibration;    /* assay_calibration */
parse_fn parse_loss;           /* assay_loss */
parse_fn parse_optimizer;      /* bool: SGD */
parse_fn parse_schedule;       /* bool: constant */

/* As --calibration spells it. */
const char *calibration_name(assay_calibration calibration);
/* As --rounding spells it. */
const char *rounding_name(assay_rounding rounding);
/* Not `given` if no rule has that name. */
struct optional_rounding find_rounding(const char *name);

#endif
