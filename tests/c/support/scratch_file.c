#include "support/scratch_file.h"

#include <stdlib.h>
#include <unistd.h>

char scratch_path[] = "/tmp/assay-test-XXXXXX";

int make_scratch_file(void **state) {
    (void)state;
    return close(mkstemp(scratch_path));
}

int remove_scratch_file(void **state) {
    (void)state;
    return unlink(scratch_path);
}
