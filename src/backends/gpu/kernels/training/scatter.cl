/* Scatters without atomics. The updates are sorted by the slice they go to, so each element finds its own in the order
 * in which they were given. A key has the slice in its high word and the update in its low one. */
#include "backends/gpu/kernels/training/scatter_params.h"

/* The executor has checked that it is in range. */
FUNCTION int read_index(GLOBAL const char *indices, int at, int is_short, int extent) {
    int index = is_short ? ((GLOBAL const int32_t *)indices)[at] : (int)((GLOBAL const int64_t *)indices)[at];
    return index < 0 ? index + extent : index;
}

/* Operands: the keys, the indices. */
KERNEL(make_keys, struct scatter_key_params) {
    int update = ITEM(0);
    if (update >= p.updates)
        return;
    GLOBAL const char *indices = OPERAND(const char, 1);
    int slice = 0;
    for (int i = 0; i < p.tuple_length; i++)
        slice =
            slice * p.extents[i] + read_index(indices, update * p.tuple_length + i, p.has_short_indices, p.extents[i]);
    for (int i = p.rank - 1, rest = update, stride = 1; i >= 0; i--) {
        int position =
            i == p.axis ? read_index(indices, update, p.has_short_indices, p.extents[i]) : rest % p.index_extents[i];
        slice += position * stride;
        stride *= p.extents[i];
        rest /= p.index_extents[i];
    }
    OPERAND(uint64_t, 0)[update] = (uint64_t)slice << 32 | (uint32_t)update;
}

FUNCTION int count_below(GLOBAL const uint64_t *sorted, int count, uint64_t key) {
    int low = 0;
    while (low < count) {
        int middle = low + (count - low) / 2;
        if (sorted[middle] < key)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* Operands: keys in sorted runs that are MERGED_RUNS times as long; keys in sorted runs. No two keys are equal, so a
 * key's place is the number of smaller ones. */
KERNEL(merge_keys, struct scatter_merge_params) {
    int at = ITEM(0);
    if (at >= p.updates)
        return;
    GLOBAL const uint64_t *keys = OPERAND(const uint64_t, 1);
    uint64_t key = keys[at];
    int first = at / p.run_length / MERGED_RUNS * MERGED_RUNS * p.run_length, place = first;
    for (int run = 0; run < MERGED_RUNS && first < p.updates; run++) {
        int length = min(p.run_length, p.updates - first);
        place += count_below(keys + first, length, key);
        first += length;
    }
    OPERAND(uint64_t, 0)[place] = key;
}

/* Operands: where the keys of each slice start, and then their count; the sorted keys. */
KERNEL(find_starts, struct scatter_slice_params) {
    int slice = ITEM(0);
    if (slice <= p.slices)
        OPERAND(int32_t, 0)[slice] = count_below(OPERAND(const uint64_t, 1), p.updates, (uint64_t)slice << 32);
}

/* Operands: the result, x, the updates, the sorted keys, their starts. */
KERNEL(add_updates, struct scatter_slice_params) {
    int at = ITEM(0), slice = at / p.slice_length;
    if (slice >= p.slices)
        return;
    GLOBAL const float *updates = OPERAND(const float, 2) + at % p.slice_length;
    GLOBAL const int32_t *starts = OPERAND(const int32_t, 4);
    float sum = OPERAND(const float, 1)[at];
    for (int i = starts[slice], end = starts[slice + 1]; i < end; i++)
        sum += updates[(uint32_t)OPERAND(const uint64_t, 3)[i] * p.slice_length];
    OPERAND(float, 0)[at] = sum;
}

/* Likewise. */
KERNEL(take_last_updates, struct scatter_slice_params) {
    int at = ITEM(0), slice = at / p.slice_length;
    if (slice >= p.slices)
        return;
    GLOBAL const uint32_t *updates = OPERAND(const uint32_t, 2) + at % p.slice_length;
    int end = OPERAND(const int32_t, 4)[slice + 1];
    OPERAND(uint32_t, 0)
    [at] = OPERAND(const int32_t, 4)[slice] == end
               ? OPERAND(const uint32_t, 1)[at]
               : updates[(uint32_t)OPERAND(const uint64_t, 3)[end - 1] * p.slice_length];
}
