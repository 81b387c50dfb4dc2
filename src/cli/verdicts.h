/* Showing what verify found. */
#ifndef CLI_VERDICTS_H
#define CLI_VERDICTS_H

#include "document.h"
#include "terminal.h"

#include <string.h>

/* Each prints a line per verdict and then the faults in detail, adds `steps` and `faults` to the JSON, and returns the
 * number of faults. An output's verdict has the step that made it, or none. `samples` name the one on which each step
 * fared worst, or are NULL. */
size_t report_step_verdicts(const assay_step_verdict *const *verdicts, size_t count, const char *const *samples,
                            struct json *json);
size_t report_output_verdicts(const assay_step_verdict *verdicts, size_t count, struct json *json);

/* Each adds an entry to the JSON's `steps` or `faults`, and returns it. `index` is the fault's place in `steps`. */
struct json *add_verdict(struct json *array, const assay_step_verdict *verdict);
struct json *add_fault(struct json *faults, size_t index, const assay_step_verdict *verdict);

/* `culprit` is NULL where only an end result was compared. */
void print_fault(const assay_step_verdict *verdict, const assay_step_info *culprit);
/* The counts, the place, the worst elements, the map and the histogram. */
void add_difference(struct json *entry, const assay_difference *difference);

/* "[0, 7, 3]" */
const char *index_string(const assay_difference *difference, const assay_wrong_element *element);
/* The last line, and the JSON's verdict. `oracle` is what the `count` things called `noun` were held against. */
enum exit_code conclude(size_t faults, size_t count, const char *noun, const char *oracle, const char *rule,
                        struct json *json);

/* Other types are judged exactly. */
static inline bool is_float(assay_dtype dtype) {
    return strstr(assay_dtype_name(dtype), "float") != NULL;
}

#endif
