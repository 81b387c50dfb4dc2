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

/* Vectors of the types below, which are loaded and stored like those of floats. A cast puts a number in every lane, and
 * ?: chooses lane by lane. Conversions are C's. */
#define VECTOR(type, lanes) VECTOR_NAME(, ELEMENT_##type, lanes)
#define CONVERT_VECTOR(type, lanes, x) VECTOR_NAME(convert_, ELEMENT_##type, lanes)(x)
#define REINTERPRET_VECTOR(type, lanes, x) VECTOR_NAME(as_, ELEMENT_##type, lanes)(x)
#define VECTOR_NAME(prefix, element, lanes) JOIN_THREE_NAMES(prefix, element, lanes)
#define JOIN_THREE_NAMES(first, second, third) first##second##third
#define ELEMENT_uint8_t uchar
#define ELEMENT_int32_t int
#define ELEMENT_uint32_t uint
#define ELEMENT_int64_t long
#define ELEMENT_float float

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
/* Along axes 1 and 2 a group is one item deep, and a grid may be launched in slices. */
#define GROUP(axis) ((int)((axis) == 0 ? get_group_id(0) : get_global_id(axis)))
#define GROUP_COUNT() ((int)get_num_groups(0))
#define GROUP_SIZE(axis) ((int)get_local_size(axis))
#define ITEM_IN_GROUP(axis) ((int)get_local_id(axis))
/* All items of the group must reach it. It orders their use of local memory. */
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)

#define FLOAT_BITS(x) as_uint(x)
#define FLOAT_FROM_BITS(bits) as_float(bits)
#define LEADING_ZEROS(bits) ((int)clz((ulong)(bits))) /* of 64 */
/* A FUNCTION of which little is left once its arguments are known. */
#define INLINED static inline __attribute__((always_inline))

/* A vector of 4, 8 or 16 floats. Operators and functions work lane by lane, and an address is aligned as a float's. */
#define FLOAT_VECTOR(lanes) JOIN_NAMES(float, lanes)
#define SPLAT_VECTOR(lanes, x) ((FLOAT_VECTOR(lanes))(x))
#define LOAD_VECTOR(lanes, from) JOIN_NAMES(vload, lanes)(0, from)
#define STORE_VECTOR(lanes, to, x) JOIN_NAMES(vstore, lanes)(x, 0, to)
#define float1 float /* so that a text for vectors also serves single floats */
#define vload1(offset, from) ((from)[offset])
#define vstore1(x, offset, to) ((to)[offset] = (x))
#define JOIN_NAMES(first, second) first##second
#define UNROLLED _Pragma("unroll") /* before a loop of a constant count */
