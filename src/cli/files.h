/* Folders, and the numbered tensor files in them. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include "../base/path.h"

#include <assay/tensor.h>

bool path_exists(const char *path);
bool is_folder(const char *path);
/* Quits if the flag's `path` leads to the file `other`, which may be NAME=PATH. Either may be NULL. */
void refuse_clash(const char *flag, const char *path, const char *role, const char *other);
/* Quits if `path`, which may be NULL, is a file with more than text in it. */
void refuse_binary(const char *flag, const char *path);
/* Only a file of such a name is ever loaded as code. */
bool is_library_name(const char *path);
const char *path_join(const char *folder, const char *name);
/* So that no program takes it for a flag. */
const char *as_operand(const char *path);
/* What follows the last slash, and what comes before that. */
const char *file_name(const char *path);
const char *folder_of(const char *path);
/* Ends the program if the file could not be written, so that no long work is done in vain. */
void check_can_write(const char *path);
/* Whole or not at all. A failure ends the program. */
void write_file(const char *path, const void *bytes, size_t length);
/* With its parents. */
void make_folder(const char *path);
/* STEM.npy, or STEM.pb for a type that only such a file can hold. */
const char *tensor_file_name(const char *stem, const assay_tensor *tensor);
/* FOLDER/STEM_N.npy or FOLDER/STEM_N.pb; NULL if neither exists. */
const char *find_numbered_file(const char *folder, const char *stem, size_t number);
/* At most `limit` bytes from the end of a text file, less the last line break. Empty if there is no such file. */
const char *read_ending(const char *path, size_t limit);

#endif
