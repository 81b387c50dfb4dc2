/* What stands behind the assay_model handle. */
#ifndef API_MODEL_H
#define API_MODEL_H

#include "formats/import.h"

struct assay_model {
    assay_allocator allocator;
    struct arena arena;
    struct bytes file;
    struct imported_model imported;
    assay_model_info info;
    struct program_cache *programs; /* the only part that changes, under its own lock */
};

/* An empty model, whose `imported` member is to be filled in before model_finish. `allocator` may be NULL. */
MUST_USE assay_status model_create(const assay_allocator *allocator, assay_model **model, assay_error *error);
MUST_USE assay_status model_finish(assay_model *model, assay_error *error);

/* Fails, listing every unsupported operator, unless the model can run. */
MUST_USE assay_status model_check_supported(const assay_model *model, assay_error *error);

#endif
