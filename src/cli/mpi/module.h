/* What the program needs of MPI. It is a module of its own, opened under a launcher alone, so that the program
 * otherwise neither waits for MPI's libraries nor needs them. */
#ifndef CLI_MPI_MODULE_H
#define CLI_MPI_MODULE_H

#include <stddef.h>
#include <stdint.h>

struct membership {
    size_t rank, size;
    size_t sharers; /* the ranks that may run on this one's processors, itself included */
};

/* Every rank makes the same calls in the same order. MPI ends all ranks if one of these fails. */
struct mpi_module {
    struct membership (*join)(void);
    void (*leave)(void);
    /* Each replaces the numbers by those of all ranks combined, with the same bits in every rank. */
    void (*largest)(uint64_t *numbers, int count);
    void (*average)(float *numbers, size_t count);
    void (*broadcast)(void *bytes, int length, size_t from);
};

__attribute__((visibility("default"))) extern const struct mpi_module assay_mpi_module;

#endif
