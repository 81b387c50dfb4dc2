/* A folder that holds a folder of pictures for each class. */
#ifndef CLI_CLASS_FOLDERS_H
#define CLI_CLASS_FOLDERS_H

#include "settings.h"

/* The entries of a folder that were passed over. */
struct strays {
    size_t count;
    const char *first;
};

/* The sorted paths of the visible entries that are wanted. */
struct words list_folder(const char *folder, bool (*is_wanted)(const char *), struct strays *strays);
/* A damaged picture is still meant as one, and must not be passed over. */
bool is_meant_as_picture(const char *path);

struct class_folders {
    struct words classes, pictures;
    assay_tensor *labels; /* the caller's to free */
};

/* Classes are numbered as in `known`, or in sorted order if that is empty. What is no picture gets a warning. */
struct class_folders list_class_folders(const char *root, struct words known);

#endif
