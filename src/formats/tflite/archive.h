/* The zip of labels and such that may follow a model. Only its directory is read, and its files stay as they are. */
#ifndef FORMATS_TFLITE_ARCHIVE_H
#define FORMATS_TFLITE_ARCHIVE_H

#include "base/file.h"

/* The zip with which `file` ends; empty if there is none. */
struct bytes archive_find(struct bytes file);
/* Copies what archive_find gave to `position` of another file, and makes its offsets count from that file's start. */
void archive_append(struct bytes archive, uint8_t *file, size_t position);

#endif
