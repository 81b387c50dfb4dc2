/* A temporary file for a group of tests. */
#ifndef SUPPORT_SCRATCH_FILE_H
#define SUPPORT_SCRATCH_FILE_H

extern char scratch_path[];

/* The group's setup and teardown. */
int make_scratch_file(void **state);
int remove_scratch_file(void **state);

#endif
