/* Kernels are stamped out in many variants, of which one model needs few. Its compiled code starts by defining these
 * sets, a bit for each member, so that the C compiler drops the rest early. src/aot/variants.c works them out. */
#ifndef BACKENDS_CPU_KERNELS_VARIANTS_H
#define BACKENDS_CPU_KERNELS_VARIANTS_H

#ifndef USED_FUNCTIONS
#define USED_FUNCTIONS (~0U)
#define USED_COMBINERS (~0U)
#define USED_STORAGES (~0U)
#define USED_MASK_OPERATIONS (~0U)
#define USED_ROW_SOURCES (~0U)
#define USED_SCALINGS (~0U)
#define USED_WINOGRAD_TILES (~0U)
#define USED_TILE_HEIGHTS (~0U)
#define USED_TILE_WIDTHS (~0U) /* 0 for a whole panel, and otherwise the vectors of a narrower one */
#define USED_INTEGER_TILE_HEIGHTS (~0U)
#endif

#define IS_USED(set, member) ((set) >> (member)&1)

#endif
