/* The kernels' dialect in OpenCL C 1.2. The driver puts it before every text; another driver brings its own. Beyond it,
 * kernels use plain C and the functions of <math.h> under their unsuffixed names. */
#pragma OPENCL FP_CONTRACT OFF

typedef char int8_t;
typedef uchar uint8_t;
typedef short int16_t;
typedef ushort uint16_t;
typedef int int32_t;
typedef uint uint32_t;
typedef long int64_t;
typedef ulong uint64_t;

#define GLOBAL __global /* of what a pointer points to, as is the next */
#define LOCAL __local
#define SHARED __local      /* of an array in a kernel's outermost block: one for the group */
#define CONSTANT __constant /* of a table outside any function */
#define FUNCTION static inline

/* Every kernel takes its parameters as `p`, and six operands. */
#define KERNEL(name, params)                                                                                           \
    __kernel void name(const params p, GLOBAL char *base0, ulong at0, GLOBAL char *base1, ulong at1,                   \
                       GLOBAL char *base2, ulong at2, GLOBAL char *base3, ulong at3, GLOBAL char *base4, ulong at4,    \
                       GLOBAL char *base5, ulong at5)
/* Aligned for its elements, and no further. Whether one is absent is for the parameters to say. */
#define OPERAND(type, index) ((GLOBAL type *)(base##index + at##index))

#define ITEM(axis) ((int)get_global_id(axis))
#define GROUP(axis) ((int)get_group_id(axis))
#define GROUP_COUNT(axis) ((int)get_num_groups(axis))
#define GROUP_SIZE(axis) ((int)get_local_size(axis))
#define ITEM_IN_GROUP(axis) ((int)get_local_id(axis))
/* All items of the group must reach it. It orders their use of local memory. */
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)

#define FLOAT_BITS(x) as_uint(x)
#define FLOAT_FROM_BITS(bits) as_float(bits)
#define LEADING_ZEROS(bits) ((int)clz((ulong)(bits))) /* of 64 */
/* A FUNCTION of which little is left once its arguments are known. */
#define INLINED static inline __attribute__((always_inline))
