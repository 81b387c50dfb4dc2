/* cmocka, and assertions that show Assay's messages. */
#ifndef SUPPORT_CHECK_H
#define SUPPORT_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

#include <assay/assay.h>

/* Where the main thread's calls describe their failures. */
extern assay_error test_error;

/* Unlike cmocka's own failures, this one is known to static analysis not to return. */
PRINTF_LIKE(3) _Noreturn void fail_at(const char *file, int line, const char *format, ...);
void check_message(const char *file, int line, assay_status status, const char *part);
void check_contains(const char *file, int line, const char *text, const char *part);
void check_values(const char *file, int line, const assay_tensor *tensor, const double *expected, size_t count);

static inline void check_status(const char *file, int line, assay_status status, assay_status expected) {
    if (status != expected)
        fail_at(file, line, "status %d in place of %d: %s", status, expected, status ? test_error.message : "");
}

#define FAIL_TEST(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
/* The call must be given &test_error. */
#define ASSERT_OK(call) check_status(__FILE__, __LINE__, call, ASSAY_OK)
#define ASSERT_FAILS(call, status, part)                                                                               \
    (check_status(__FILE__, __LINE__, call, status), check_message(__FILE__, __LINE__, status, part))
#define ASSERT_CONTAINS(text, part) check_contains(__FILE__, __LINE__, text, part)

/* Expands to an array and its length. */
#define COUNTED(type, ...) (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type)
/* The tensor, of any type, holds exactly these elements. */
#define ASSERT_VALUES(tensor, ...) check_values(__FILE__, __LINE__, tensor, COUNTED(double, __VA_ARGS__))
#define ASSERT_SHAPE(shape, expected) assert_string_equal(shape_text(shape).text, expected)

/* The same type, shape and bytes. */
bool same_bits(const assay_tensor *a, const assay_tensor *b);

#endif
