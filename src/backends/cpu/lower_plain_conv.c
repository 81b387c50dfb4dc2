/* A convolution as one part of a step's work, on the kernel that a node of its shape would get. */
#include "backends/cpu/lower.h"

static struct value *stand_in(struct builder *builder, const assay_shape *shape, struct place place) {
    struct value *value = builder_input(builder, NULL, &(struct type){.dtype = ASSAY_FLOAT32, .shape = *shape});
    if (value && place.space == SPACE_CONSTANT)
        value->data = place.address;
    return value;
}

void launch_plain_conv(struct lowering *lowering, const struct plain_conv *conv) {
    const struct node *node = lowering->node;
    const struct place *stand_ins = lowering->stand_ins;
    struct builder builder = builder_start(lowering->arena, NULL);
    struct value *x = stand_in(&builder, &conv->x_shape, conv->x);
    struct value *filter = stand_in(&builder, &conv->filter_shape, conv->filter);
    assay_shape bias_shape = {1, {conv->filter_shape.dims[0]}};
    struct value *bias = conv->bias.space == SPACE_NONE ? NULL : stand_in(&builder, &bias_shape, conv->bias);
    const struct value *y = BUILD(&builder, &op_conv, &conv->attrs, x, filter, bias, NULL);
    lowering->out_of_memory |= !y;
    if (lowering->out_of_memory)
        return;
    if (conv->y.space == SPACE_VALUE) /* the step's own result, which may then lie within another */
        y->producer->outputs[0] = node->outputs[0];
    lowering->node = y->producer;
    lowering->stand_ins = (struct place[]){conv->x, conv->filter, conv->bias, NO_OPERAND, conv->y};
    lower_conv(lowering);
    lowering->node = node;
    lowering->stand_ins = stand_ins;
    lowering->step->overwritable = 0;
}
