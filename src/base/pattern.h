/* The patterns with which a user picks names of a model. */
#ifndef BASE_PATTERN_H
#define BASE_PATTERN_H

#include <stdbool.h>

/* A star matches anything. No other character is special, since names hold brackets and backslashes. */
bool pattern_matches(const char *pattern, const char *name);

#endif
