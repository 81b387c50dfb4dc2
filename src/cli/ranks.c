#include "ranks.h"

#include "files.h"
#include "terminal.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static const struct mpi_module *mpi;
static struct membership membership = {.size = 1, .sharers = 1};

struct failure {
    enum exit_code code;
    char message[4096];
};

static size_t launched_processes(void) {
    static const char *const variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE",
                                            "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value)
            return strtoul(value, NULL, 10);
    }
    return 1;
}

/* It lies beside the library. */
static const struct mpi_module *open_module(size_t processes) {
    Dl_info library;
    const char *path = path_join(dladdr(assay_version(), &library) ? folder_of(library.dli_fname) : "", "assay_mpi.so");
    if (!path_exists(path))
        quit(EXIT_BAD_INPUT,
             "this build has no MPI, so its %zu processes would each train alone: install libopenmpi-dev and rebuild",
             processes);
    void *handle = dlopen(path, RTLD_NOW | RTLD_GLOBAL); /* MPI's own plug-ins need its symbols */
    const struct mpi_module *module = handle ? dlsym(handle, "assay_mpi_module") : NULL;
    if (!module)
        quit(EXIT_BAD_INPUT, "cannot load MPI: %s", dlerror());
    return module;
}

/* Every exchange starts with this, so a rank that has failed always finds the others here, wherever they were. */
static uint64_t meet(uint64_t number, const struct failure *own) {
    uint64_t numbers[] = {number, own ? membership.size - membership.rank : 0};
    mpi->largest(numbers, COUNT_OF(numbers));
    if (numbers[1] == 0)
        return numbers[0];
    size_t culprit = membership.size - numbers[1];
    struct failure failure = own ? *own : (struct failure){0};
    mpi->broadcast(&failure, sizeof failure, culprit);
    if (membership.rank == 0)
        report_error("%s%s", culprit ? text("rank %zu: ", culprit) : "", failure.message);
    mpi->leave();
    _Exit((int)failure.code);
}

static void fail_together(enum exit_code code, const char *message) {
    struct failure failure = {.code = code};
    snprintf(failure.message, sizeof failure.message, "%s", message);
    meet(0, &failure);
}

void ranks_join(void) {
    size_t processes = launched_processes();
    if (processes < 2)
        return;
    setenv("NO_COLOR", "1", 0); /* a launcher poses as a terminal, wherever its own output goes */
    mpi = open_module(processes);
    membership = mpi->join();
    divert_failures(fail_together);
    if (membership.size != processes)
        quit(EXIT_BAD_INPUT,
             "%zu processes were launched, but MPI joined %zu: use the launcher of the MPI that Assay was built with",
             processes, membership.size);
    if (membership.rank > 0)
        silence_all_but_errors();
}

void ranks_leave(void) {
    if (!mpi)
        return;
    meet(0, NULL);
    divert_failures(NULL);
    mpi->leave();
    mpi = NULL;
}

struct membership ranks_membership(void) {
    return membership;
}

uint64_t ranks_largest(uint64_t number) {
    return mpi ? meet(number, NULL) : number;
}

bool ranks_agree(uint64_t number) {
    uint64_t largest = ranks_largest(number);
    return largest == ~ranks_largest(~number);
}

assay_status ranks_average(void *user, float *numbers, size_t count, assay_error *error) {
    (void)user, (void)error;
    if (mpi) {
        meet(0, NULL);
        mpi->average(numbers, count);
    }
    return ASSAY_OK;
}
