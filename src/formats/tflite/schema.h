/* Where the two formats keep things: the slots of their tables, and the options of each operator. */
#ifndef FORMATS_TFLITE_SCHEMA_H
#define FORMATS_TFLITE_SCHEMA_H

#include "formats/tflite/codes.h"
#include "formats/tflite/model.h"

enum { TFLITE_SCHEMA_VERSION = 3, CIRCLE_SCHEMA_VERSION = 0 };

enum {
    MODEL_VERSION,
    MODEL_CODES,
    MODEL_SUBGRAPHS,
    MODEL_DESCRIPTION,
    MODEL_BUFFERS,
    MODEL_METADATA = 6,
    MODEL_SIGNATURES,
    MODEL_SLOTS
};
enum { CODE_BYTE, CODE_CUSTOM_NAME, CODE_VERSION, CODE_NUMBER, CODE_SLOTS };
enum { CODE_IS_WIDE = 127 }; /* in CODE_BYTE, which sends the reader to CODE_NUMBER */
enum { SUBGRAPH_TENSORS, SUBGRAPH_INPUTS, SUBGRAPH_OUTPUTS, SUBGRAPH_OPERATORS, SUBGRAPH_NAME, SUBGRAPH_SLOTS };
enum {
    TENSOR_SHAPE,
    TENSOR_TYPE,
    TENSOR_BUFFER,
    TENSOR_NAME,
    TENSOR_QUANTIZATION,
    TENSOR_IS_VARIABLE,
    TENSOR_SPARSITY,
    TENSOR_SHAPE_SIGNATURE,
    TENSOR_HAS_RANK,
    TENSOR_VARIANTS,
    TENSOR_STORAGE, /* TFLite: an external buffer, in four bytes. Circle: a compression, in one. */
    TENSOR_SLOTS
};
enum {
    QUANTIZATION_MIN,
    QUANTIZATION_MAX,
    QUANTIZATION_SCALES,
    QUANTIZATION_ZERO_POINTS,
    QUANTIZATION_DETAILS_TAG,
    QUANTIZATION_DIMENSION = 6,
    QUANTIZATION_SLOTS
};
enum {
    OPERATOR_CODE_INDEX,
    OPERATOR_INPUTS,
    OPERATOR_OUTPUTS,
    OPERATOR_OPTIONS_TAG,
    OPERATOR_OPTIONS,
    OPERATOR_CUSTOM_OPTIONS,
    OPERATOR_INTERMEDIATES = 8,
    OPERATOR_CUSTOM_OFFSET,
    OPERATOR_CUSTOM_SIZE,
    OPERATOR_SECOND_OPTIONS_TAG,
    OPERATOR_SLOTS
};
enum { BUFFER_DATA, BUFFER_OFFSET, BUFFER_SIZE, BUFFER_SLOTS };
enum { NAMED_NAME, NAMED_INDEX, NAMED_SLOTS }; /* metadata, and a signature's tensors */
enum { SIGNATURE_INPUTS, SIGNATURE_OUTPUTS, SIGNATURE_KEY, SIGNATURE_SUBGRAPH = 4, SIGNATURE_SLOTS };

/* One letter for each slot of an options table. */
enum option_kind {
    OPTION_UNKNOWN = '\0',
    OPTION_RETIRED = '-',
    OPTION_BYTE = 'b', /* an enum or a bool */
    OPTION_TRUE = 'B', /* a bool that is true by default */
    OPTION_TYPE = 'T', /* a tensor type that is int32 by default */
    OPTION_INT = 'i',
    OPTION_FACTOR = 'I', /* an int that is 1 by default */
    OPTION_LONG = 'l',
    OPTION_FLOAT = 'f',
    OPTION_INTS = 'v',
    OPTION_TEXT = 's',
};

/* 0 for an operator that has no options table, or one that we do not know. */
uint8_t tflite_options_tag(int32_t code);
enum option_kind tflite_option_kind(int32_t code, size_t slot);
/* The bytes of an integer option; 0 for other kinds. */
size_t tflite_option_width(enum option_kind kind);
int64_t tflite_option_default(enum option_kind kind);

const char *tflite_identifier(enum tflite_dialect dialect);
/* "TFLite" or "Circle". */
const char *tflite_dialect_name(enum tflite_dialect dialect);
bool tflite_dialect_has_type(enum tflite_dialect dialect, int32_t type);

#endif
