/* From a TFLite or Circle file to a graph. */
#ifndef FORMATS_TFLITE_IMPORT_H
#define FORMATS_TFLITE_IMPORT_H

#include "formats/import.h"

/* For a file that tflite_recognise accepts. `error` cannot be NULL. */
MUST_USE assay_status tflite_import(struct bytes file, struct imported_model *model, assay_error *error);

#endif
