/* Showing what verify found. */
#ifndef CLI_VERDICTS_H
#define CLI_VERDICTS_H

#include "document.h"

#include <string.h>

/* Each prints a line per verdict and then the faults in detail, adds `steps` and `faults` to the JSON, and returns the
 * number of faults. An output's verdict has the step that made it, or none. */
size_t report_step_verdicts(const assay_step_verdict *const *verdicts, size_t count, struct json *json);
size_t report_output_verdicts(const assay_step_verdict *verdicts, size_t count, struct json *json);

/* Other types are judged exactly. */
static inline bool is_float(assay_dtype dtype) {
    return strstr(assay_dtype_name(dtype), "float") != NULL;
}

#endif
