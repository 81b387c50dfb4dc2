/* An element-wise expression, with one item for each element: y, then up to five tensors. The prelude defines
 * `run_chain`: it either prints the expression or includes interpreted_chain.cl. */
KERNEL(chain, struct chain_params) {
    struct tensors x = {{OPERAND(const char, 1), OPERAND(const char, 2), OPERAND(const char, 3), OPERAND(const char, 4),
                         OPERAND(const char, 5)}};
    int i = ITEM(0);
    if ((uint32_t)i < (uint32_t)p.count)
        run_chain(&p, OPERAND(char, 0), x, i);
}
