/* Operators on the way that numbers are stored. */
#ifndef OPS_PACKING_H
#define OPS_PACKING_H

#include "graph/op.h"

extern const struct op op_bit_cast; /* x; cast_attrs; the same bits as another type of the same width */

/* Along `axis`, each `group_size` codes are the digits of a number in base `radix`, the least significant first. These
 * numbers follow each other in a stream of bits, each taking as many as the largest needs. */
struct pack_attrs {
    int32_t axis;
    int32_t radix, group_size;
    assay_dtype word; /* what holds the stream: uint8 or uint32 */
};
extern const struct op op_pack;   /* uint8 codes */
extern const struct op op_unpack; /* words, the number of codes along the axis; gives uint8 */

/* The quantised blocks of GGUF files, but for those that index large codebooks. */
struct gguf_attrs {
    int32_t format; /* a place in GGUF_FORMAT_NAMES */
};
extern const struct op op_gguf_decode;        /* a vector of uint8; gives a vector of float32 */
extern const char *const GGUF_FORMAT_NAMES[]; /* ends with NULL */
size_t gguf_block_elements(int32_t format);

#endif
