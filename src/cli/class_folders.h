/* A folder that holds a folder of pictures for each class. */
#ifndef CLI_CLASS_FOLDERS_H
#define CLI_CLASS_FOLDERS_H

#include "settings.h"

struct class_folders {
    struct words classes, pictures;
    assay_tensor *labels; /* the caller's to free */
};

/* Classes are numbered as in `known`, or in sorted order if that is empty. What is no picture gets a warning. */
struct class_folders list_class_folders(const char *root, struct words known);

#endif
