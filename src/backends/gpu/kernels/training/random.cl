/* RANDOM_UNIFORM of ops/random.h in float32, to the bit: the high 24 bits of the first word of Philox4x32-10. */
#include "backends/gpu/kernels/training/gradients_params.h"

/* Operands: the numbers, the step. */
KERNEL(random_uniform, struct uniform_params) {
    int at = ITEM(0);
    if (at >= p.count)
        return;
    int64_t step = p.step_bytes == 8 ? *OPERAND(const int64_t, 1) : p.step_bytes ? *OPERAND(const int32_t, 1) : 0;
    uint32_t a = at, b = 0, c = (uint32_t)step, d = (uint32_t)((uint64_t)step >> 32);
    for (uint32_t turn = 0; turn < 10; turn++) {
        uint64_t first = (uint64_t)a * 0xd2511f53U, second = (uint64_t)c * 0xcd9e8d57U;
        a = (uint32_t)(second >> 32) ^ b ^ (p.seed + turn * 0x9e3779b9U);
        b = (uint32_t)second;
        c = (uint32_t)(first >> 32) ^ d ^ (p.stream + turn * 0xbb67ae85U);
        d = (uint32_t)first;
    }
    OPERAND(float, 0)[at] = (float)(a >> 8) * 0x1p-24f;
}
