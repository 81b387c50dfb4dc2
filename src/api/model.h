/* What stands behind the assay_model handle. */
#ifndef API_MODEL_H
#define API_MODEL_H

#include "aot/library_file.h"
#include "api/input_hints.h"
#include "formats/import.h"

#include <assay/cut.h>
#include <assay/train.h>
#include <stdatomic.h>

struct assay_model {
    assay_allocator allocator;
    struct arena arena;
    atomic_size_t holders;         /* its user, and the trainers and models that borrow from it */
    const assay_model *parent;     /* of a model with new weights: the original, which has none; otherwise NULL */
    const assay_model *lender;     /* of a piece or a twin: the model that it borrows from, if any */
    struct loaded_library library; /* of a compiled model */
    struct imported_model imported;
    assay_model_info info;
    assay_topology topology;
    struct input_hints hints;
    struct program_cache *programs; /* the only part that changes, under its own lock */
};

/* An empty model, whose `imported` member is to be filled in before model_finish. `allocator` may be NULL. */
MUST_USE assay_status model_create(const assay_allocator *allocator, assay_model **model, assay_error *error);
MUST_USE assay_status model_finish(assay_model *model, assay_error *error);
/* Without a topology or hints, for a model that no user sees. */
MUST_USE assay_status model_finish_for_running(assay_model *model, assay_error *error);

/* What stands behind each node of a topology. */
struct topology_node {
    assay_node_links links;
    const struct wired_node *wired;
};

/* Part of model_finish. */
MUST_USE assay_status model_find_topology(assay_model *model, assay_error *error);

/* Returns `status`, and names the model's memory limit in the message if that is what `activity` ran into. */
MUST_USE assay_status model_explain(const assay_model *model, const char *activity, assay_status status,
                                    assay_error *error);

/* Keeps the model until one more assay_model_close. */
const assay_model *model_retain(const assay_model *model);

/* The same graph with programs and packed weights of its own. It can be run, but not written. */
MUST_USE assay_status model_twin(const assay_model *model, assay_model **twin, assay_error *error);

/* A model like the given one, with copies of the weights as its constants of the same names. It must have one of them
 * at least, and those that it has must agree in type and shape. */
MUST_USE assay_status model_with_weights(const assay_model *model, const assay_weight *const *weights, size_t count,
                                         assay_model **changed, assay_error *error);
/* The constants of its graph that differ from those of its file. */
MUST_USE assay_status model_new_weights(const assay_model *model, struct arena *arena, struct value_list *weights,
                                        assay_error *error);

/* The input's declared shape, or where its format has none the likely one. Dimensions may still be open. */
assay_shape model_default_shape(const assay_model *model, size_t input);

/* Fails, listing every unsupported operator, unless the model can run. */
MUST_USE assay_status model_check_supported(const assay_model *model, assay_error *error);
/* Likewise, and also for a compiled library, which cannot be `treated` ("trained") for want of a graph. */
MUST_USE assay_status model_check_graph(const assay_model *model, const char *treated, assay_error *error);

#endif
