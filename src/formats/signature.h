/* Recognises the files that people mistake for a model, so that a message can say what they have instead. */
#ifndef FORMATS_SIGNATURE_H
#define FORMATS_SIGNATURE_H

#include "base/file.h"

bool is_lfs_pointer(struct bytes file);

/* Fails, saying what the file is, if it is known not to be a model that Assay reads. */
MUST_USE assay_status refuse_by_signature(struct bytes file, assay_error *error);

#endif
