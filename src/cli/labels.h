/* Files of class names. */
#ifndef CLI_LABELS_H
#define CLI_LABELS_H

#include "settings.h"

/* One for each line, by class. WordNet ids are taken off, and so are class numbers, which then settle the order. */
struct words read_labels(const char *path);

#endif
