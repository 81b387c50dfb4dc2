/* The importers of TFLITE_MOVEMENTS that come down to slices. */
#ifndef FORMATS_TFLITE_SLICES_H
#define FORMATS_TFLITE_SLICES_H

#include "formats/tflite/node.h"

struct value *tflite_import_slice(struct tflite_node *node);
struct value *tflite_import_strided_slice(struct tflite_node *node);
struct value *tflite_import_reverse(struct tflite_node *node);
/* MIRROR_PAD in the mode that repeats the edge, which op_pad lacks. */
struct value *tflite_import_symmetric_pad(struct tflite_node *node);

#endif
