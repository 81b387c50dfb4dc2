/* The processes that an MPI launcher started together. Without a launcher there is one, and nothing is exchanged. */
#ifndef CLI_RANKS_H
#define CLI_RANKS_H

#include "mpi/module.h"

#include <assay/assay.h>

/* From now on the first rank alone prints, and a rank that quits ends all with its message and exit code. */
void ranks_join(void);
void ranks_leave(void);
struct membership ranks_membership(void);

/* Every rank must make the same calls of these. */
uint64_t ranks_largest(uint64_t number);
bool ranks_agree(uint64_t number);
assay_average_fn ranks_average;

#endif
