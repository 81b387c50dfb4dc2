/* A Caffe2 model is two files, which only their names tie together. */
#ifndef FORMATS_CAFFE2_PAIR_H
#define FORMATS_CAFFE2_PAIR_H

#include "base/memory.h"

/* If *path is a folder that holds a predict net, points it at that file. */
MUST_USE assay_status caffe2_resolve_folder(const char **path, struct arena *arena, assay_error *error);
/* Leaves *init_path NULL if no init net lies beside the predict net. */
MUST_USE assay_status caffe2_find_init_net(const char *predict_path, struct arena *arena, const char **init_path,
                                           assay_error *error);

#endif
