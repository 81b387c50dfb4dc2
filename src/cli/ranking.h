/* An output read as the scores of classes. */
#ifndef CLI_RANKING_H
#define CLI_RANKING_H

#include "document.h"
#include "settings.h"

/* The length of the last axis that is longer than 1. The axes before it count rows, which are ranked apart. */
size_t class_count(const assay_tensor *scores);
/* Prints the `top` largest of each row and adds them to `entry`. Labels are used if there is one for each class. */
void report_ranking(const char *name, const assay_tensor *scores, size_t top, struct words labels, struct json *entry);

#endif
