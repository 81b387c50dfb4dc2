/* Any chain, by reading its links from the parameters. */
#include "backends/gpu/kernels/elementwise/links.cl"

INLINED void run_chain(const struct chain_params *p, GLOBAL char *y, struct tensors x, int i) {
    word slots[SLOT_COUNT];
    for (int k = 0; k < p->tensor_count; k++)
        slots[k] = load_element(x.elements[k], p->types[k], strided_offset(&p->axes, p->axes.rank, p->strides[k], i));
    for (int k = 0; k < p->scalar_count; k++)
        slots[FIRST_SCALAR_SLOT + k] = joined(p->scalars[k]);
    for (int k = 0; k < p->link_count; k++) {
        struct link_params link = p->links[k];
        int a = link.slots[0], b = link.slots[1], c = link.slots[2], own = FIRST_LINK_SLOT + k;
        slots[own] = link_result(link.form, link.kind, p->types[own], p->types[a], p->types[b], slots[a], slots[b],
                                 slots[c], link.alpha, link.beta);
    }
    int last = FIRST_LINK_SLOT + p->link_count - 1;
    store_element(y, p->types[last], i, slots[last]);
}
