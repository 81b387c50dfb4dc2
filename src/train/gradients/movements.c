/* The gradients of operators that move elements to places that their shapes decide. */
#include "train/gradients/rules.h"

static void view_gradient(const struct backward *back) {
    give_reshaped(back, 0, back->incoming);
}

static void transpose_gradient(const struct backward *back) {
    struct permutation forward = transpose_permutation(back->node);
    give(back, 0, compose_transpose(back->builder, back->incoming, permutation_inverse(&forward)));
}

const struct gradient_rule MOVEMENT_GRADIENTS[] = {
    {&op_identity, view_gradient},
    {&op_reshape, view_gradient},
    {&op_flatten, view_gradient},
    {&op_squeeze, view_gradient},
    {&op_unsqueeze, view_gradient},
    {&op_transpose, transpose_gradient},
    {0},
};
