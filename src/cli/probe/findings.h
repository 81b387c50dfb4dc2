/* What `assay probe` does with a case that fails: it shrinks it, saves it and shows it. */
#ifndef CLI_FINDINGS_H
#define CLI_FINDINGS_H

#include "document.h"
#include "trial.h"

/* Prints the fault and adds it to the array. `subject` is NULL if the fault is not to be shrunk and saved. */
void report_finding(const struct settings *settings, uint64_t index, const assay_probe_case *subject,
                    const struct outcome *outcome, struct json *faults);

#endif
