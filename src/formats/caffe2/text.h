/* Protobuf's text format, for a NetDef. */
#ifndef FORMATS_CAFFE2_TEXT_H
#define FORMATS_CAFFE2_TEXT_H

#include "base/file.h"
#include "base/memory.h"

/* Whether the file starts with a field of a net. */
bool caffe2_is_text(struct bytes file);
/* The same net in the binary encoding, less the fields that have no effect on its results. */
MUST_USE assay_status caffe2_encode_text(struct bytes text, struct arena *arena, struct bytes *encoded,
                                         assay_error *error);

#endif
