/* onnx-mlir's entry points, over a compiled model. With its tensors, this is all of the library that uses the heap. */
#include "OnnxMlirRuntime.h"
#include "compiled_library.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

enum { STATUS_BAD_INPUT = 4, STATUS_WRONG_PROCESSOR = 5 }; /* as the model's header gives them */

extern __attribute__((visibility("hidden"))) const struct library this_library;

/* ---- Arenas ---- */

/* There are as many as there have been calls at once. A model with state has one, and its calls take turns. */
struct arena {
    struct arena *next_idle;
    char bytes[];
};

static pthread_mutex_t arenas_lock = PTHREAD_MUTEX_INITIALIZER;
static struct arena *idle_arenas;

/* Returns an errno. */
static int run_in_arena(void *const *port_data) {
    bool has_state = this_library.reset != NULL;
    pthread_mutex_lock(&arenas_lock);
    struct arena *arena = idle_arenas ? idle_arenas : calloc(1, sizeof *arena + this_library.arena_bytes);
    if (!arena) {
        pthread_mutex_unlock(&arenas_lock);
        return ENOMEM;
    }
    idle_arenas = arena->next_idle;
    if (!has_state)
        pthread_mutex_unlock(&arenas_lock);
    int status = this_library.run(port_data, arena->bytes);
    if (!has_state)
        pthread_mutex_lock(&arenas_lock);
    arena->next_idle = idle_arenas;
    idle_arenas = arena;
    pthread_mutex_unlock(&arenas_lock);
    return status == 0 ? 0 : status == STATUS_BAD_INPUT ? EINVAL : status == STATUS_WRONG_PROCESSOR ? ENOTSUP : EAGAIN;
}

/* A process may exit while another of its threads is running the model, and must not wait for that. */
__attribute__((destructor)) static void free_arenas(void) {
    if (pthread_mutex_trylock(&arenas_lock) != 0)
        return;
    while (idle_arenas) {
        struct arena *arena = idle_arenas;
        idle_arenas = arena->next_idle;
        free(arena);
    }
    pthread_mutex_unlock(&arenas_lock);
}

/* ---- Inputs ---- */

/* As with onnx-mlir, a mismatch is explained in print, since errno cannot say where it is. */
static bool matches(const char *what, size_t input, int64_t expected, int64_t given) {
    if (expected != given)
        fprintf(stderr, "Wrong %s for the input %zu: expect %lld, but got %lld\n", what, input, (long long)expected,
                (long long)given);
    return expected == given;
}

static bool input_suits(size_t index, const OMTensor *tensor) {
    const struct library_port *port = &this_library.ports[index];
    if (!matches("data type", index, port->onnx_mlir_type, omTensorGetDataType(tensor)) ||
        !matches("rank", index, port->rank, omTensorGetRank(tensor)))
        return false;
    for (int axis = 0; axis < port->rank; axis++)
        if (!matches("size of a dimension", index, port->dims[axis], omTensorGetShape(tensor)[axis]))
            return false;
    return omTensorGetDataPtr(tensor) || omTensorGetNumElems(tensor) == 0;
}

static bool inputs_suit(const OMTensorList *inputs) {
    if (omTensorListGetSize(inputs) != (int64_t)this_library.input_count) {
        fprintf(stderr, "Wrong number of input tensors: expect %zu, but got %lld\n", this_library.input_count,
                (long long)omTensorListGetSize(inputs));
        return false;
    }
    for (size_t i = 0; i < this_library.input_count; i++)
        if (!input_suits(i, omTensorListGetOmtByIndex(inputs, (int64_t)i)))
            return false;
    return true;
}

static bool is_usable_in_place(const OMTensor *tensor) {
    const int64_t *shape = omTensorGetShape(tensor), *strides = omTensorGetStrides(tensor);
    int64_t stride = 1;
    for (int64_t axis = omTensorGetRank(tensor); axis-- > 0; stride *= shape[axis])
        if (shape[axis] != 1 && strides[axis] != stride)
            return omTensorGetNumElems(tensor) == 0;
    return (uintptr_t)omTensorGetDataPtr(tensor) % (uintptr_t)getDataTypeSize(omTensorGetDataType(tensor)) == 0;
}

/* Returns the end of what it wrote. */
static char *copy_densely(const int64_t *shape, const int64_t *strides, int64_t rank, int64_t element_bytes,
                          const char *from, char *to) {
    if (rank == 0)
        return (char *)memcpy(to, from, (size_t)element_bytes) + element_bytes;
    for (int64_t i = 0; i < *shape; i++)
        to = copy_densely(shape + 1, strides + 1, rank - 1, element_bytes, from + i * *strides * element_bytes, to);
    return to;
}

/* ---- Entry points ---- */

/* Finds memory for each port, in a new tensor of `made` unless it is an input that can be used as it is. */
static bool place_ports(const OMTensorList *inputs, OMTensor **made, void **port_data) {
    for (size_t i = 0; i < this_library.input_count + this_library.output_count; i++) {
        const struct library_port *port = &this_library.ports[i];
        const OMTensor *given = omTensorListGetOmtByIndex(inputs, (int64_t)i);
        if (given && omTensorGetDataPtr(given) && is_usable_in_place(given)) {
            port_data[i] = omTensorGetDataPtr(given);
            continue;
        }
        made[i] = omTensorCreateEmpty(port->dims, port->rank, (OM_DATA_TYPE)port->onnx_mlir_type);
        if (!made[i])
            return false;
        port_data[i] = omTensorGetDataPtr(made[i]);
        if (given && omTensorGetDataPtr(given))
            copy_densely(port->dims, omTensorGetStrides(given), port->rank, getDataTypeSize(omTensorGetDataType(given)),
                         omTensorGetDataPtr(given), port_data[i]);
    }
    return true;
}

__attribute__((visibility("default"))) OMTensorList *run_main_graph(OMTensorList *inputs);

OMTensorList *run_main_graph(OMTensorList *inputs) {
    if (!inputs_suit(inputs)) {
        errno = EINVAL;
        return NULL;
    }
    size_t input_count = this_library.input_count, port_count = input_count + this_library.output_count;
    OMTensor **made = calloc(port_count + 1, sizeof(OMTensor *));
    void **port_data = calloc(port_count + 1, sizeof *port_data);
    OMTensorList *outputs = NULL;
    if (made && port_data && place_ports(inputs, made, port_data))
        outputs = omTensorListCreate(made + input_count, (int64_t)this_library.output_count);
    int failure = outputs ? run_in_arena(port_data) : ENOMEM;
    for (size_t i = 0; made && i < (failure ? port_count : input_count); i++)
        omTensorDestroy(made[i]);
    free(made);
    free(port_data);
    if (!failure)
        return outputs;
    omTensorListDestroyShallow(outputs);
    errno = failure;
    return NULL;
}

const char *const *omQueryEntryPoints(int64_t *count) {
    if (count)
        *count = this_library.entry_points[1] ? 2 : 1;
    return this_library.entry_points;
}

static bool is_entry_point(const char *name) {
    for (const char *const *known = this_library.entry_points; name && *known; known++)
        if (strcmp(name, *known) == 0)
            return true;
    return false;
}

const char *omInputSignature(const char *entry_point) {
    return is_entry_point(entry_point) ? this_library.input_signature : NULL;
}

const char *omOutputSignature(const char *entry_point) {
    return is_entry_point(entry_point) ? this_library.output_signature : NULL;
}

const char *omCompilationInfo(void) {
    return this_library.compilation_info;
}

void omInstrumentPrint(void) {}
