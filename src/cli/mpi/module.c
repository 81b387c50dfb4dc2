#include "module.h"

#include <mpi.h>
#include <sched.h>
#include <stdlib.h>

enum { LONGEST_MESSAGE = 1 << 24, EXIT_TROUBLE = 3 };

static int rank, size;
static int *counts, *offsets; /* of each rank's part of a message */

static size_t count_sharers(void) {
    MPI_Comm host;
    int neighbours;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &neighbours);
    cpu_set_t own = {0};
    sched_getaffinity(0, sizeof own, &own);
    size_t sharers = 0;
    for (int i = 0; i < neighbours; i++) {
        cpu_set_t common = own;
        MPI_Bcast(&common, sizeof common, MPI_BYTE, i, host);
        CPU_AND(&common, &common, &own);
        sharers += CPU_COUNT(&common) > 0;
    }
    MPI_Comm_free(&host);
    return sharers ? sharers : (size_t)neighbours;
}

static struct membership join(void) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    counts = calloc((size_t)size, sizeof *counts);
    offsets = calloc((size_t)size, sizeof *offsets);
    if (!counts || !offsets)
        MPI_Abort(MPI_COMM_WORLD, EXIT_TROUBLE);
    return (struct membership){(size_t)rank, (size_t)size, count_sharers()};
}

static void leave(void) {
    MPI_Finalize();
    free(counts);
    free(offsets);
}

static void largest(uint64_t *numbers, int count) {
    MPI_Allreduce(MPI_IN_PLACE, numbers, count, MPI_UINT64_T, MPI_MAX, MPI_COMM_WORLD);
}

/* MPI_Allreduce may round differently in each rank. Here one rank works each mean out, and the others copy it. */
static void average_message(float *numbers, int64_t count) {
    for (int i = 0; i < size; i++) {
        offsets[i] = (int)(count * i / size);
        counts[i] = (int)(count * (i + 1) / size) - offsets[i];
    }
    MPI_Reduce_scatter(MPI_IN_PLACE, numbers, counts, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = counts[rank]; i-- > 0;) /* the sums have come to the front */
        numbers[offsets[rank] + i] = numbers[i] / (float)size;
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_FLOAT, numbers, counts, offsets, MPI_FLOAT, MPI_COMM_WORLD);
}

static void average(float *numbers, size_t count) {
    for (size_t first = 0; first < count; first += LONGEST_MESSAGE)
        average_message(numbers + first, count - first < LONGEST_MESSAGE ? (int64_t)(count - first) : LONGEST_MESSAGE);
}

static void broadcast(void *bytes, int length, size_t from) {
    MPI_Bcast(bytes, length, MPI_BYTE, (int)from, MPI_COMM_WORLD);
}

const struct mpi_module assay_mpi_module = {join, leave, largest, average, broadcast};
