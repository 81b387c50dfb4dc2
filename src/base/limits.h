/* The limits of docs/limits.md that concern more than one format. */
#ifndef BASE_LIMITS_H
#define BASE_LIMITS_H

/* Operations that folding may spend on a graph before its shapes are known, and more for each element of a constant. */
enum { MAX_FOLDING_WORK = 1 << 30, FOLDING_WORK_PER_CONSTANT = 32 };

#endif
