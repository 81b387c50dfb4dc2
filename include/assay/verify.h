/* Evidence that a result is right, or the place where it goes wrong. */
#ifndef ASSAY_VERIFY_H
#define ASSAY_VERIFY_H

#include <assay/profile.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { ASSAY_WORST_ELEMENTS = 5, ASSAY_MAP_SIDE = 32, ASSAY_MAP_STRIP = 256, ASSAY_HISTOGRAM_BINS = 22 };

typedef struct assay_wrong_element {
    int64_t index[ASSAY_MAX_RANK];
    double actual;
    double expected;
    double allowed; /* the largest difference that would have passed */
} assay_wrong_element;

/* One of a tensor's axes, cut into cells of `span` indices; the last may hold fewer. No cells: there is no such axis.
 */
typedef struct assay_map_axis {
    int32_t axis;
    int32_t cells;
    int64_t span;
} assay_map_axis;

/* Where the wrong elements lie. A cell is the share of its elements that are wrong, in 255ths, rounded up. */
typedef struct assay_error_map {
    int32_t channel_axis;                          /* -1 unless the tensor is known to be a picture */
    assay_map_axis rows, columns;                  /* a picture's, or else the last two axes that are longer than 1 */
    assay_map_axis across;                         /* the channels, or else another axis */
    uint8_t plane[ASSAY_MAP_SIDE][ASSAY_MAP_SIDE]; /* by row and column */
    uint8_t strip[ASSAY_MAP_STRIP];                /* along `across` */
} assay_error_map;

/* How one tensor compares with what it should be. Shapes and indices are in the layout of the model's file. */
typedef struct assay_difference {
    bool agrees;
    bool comparable; /* false if type or shape differ; `where` then says how, and the figures are zero */
    assay_shape shape;
    uint64_t count;
    uint64_t differing;
    uint64_t not_finite; /* the differing elements that are NaN or infinite */
    double max_error;
    double max_ratio; /* the largest error / allowed; at most 1 where the tensors agree */
    char where[160];  /* "on the top border", "in channel 7", "everywhere"; empty if they agree */
    size_t worst_count;
    assay_wrong_element worst[ASSAY_WORST_ELEMENTS];
    /* The rest is zero unless elements differ. */
    assay_error_map map;
    /* Bin i counts the elements whose error / allowed is at most 10^(i/2 - 3), and too large for the bin before; the
     * last has no limit. Integers that must be exact count as if half a unit were allowed. */
    uint64_t histogram[ASSAY_HISTOGRAM_BINS];
} assay_difference;

typedef struct assay_verify_options {
    size_t size;
    /* Floats may differ by atol + rtol * |expected|, in place of the default rule. Integers are always exact. */
    bool fixed_rule;
    double atol;
    double rtol;
    /* Compare each step with the reference's own run from the model's inputs, so that errors add up. */
    bool cumulative;
    assay_progress_fn *progress; /* called after each step, with the number judged so far */
    void *user;
    /* For assay_compare: the member of that name in the description of the model that gave the results. */
    bool roundings_flip;
    /* For assay_verify_pair: if a quantised model cannot hold these inputs, that is no fault of the model. */
    bool random_inputs;
} assay_verify_options;

typedef struct assay_step_verdict {
    const assay_step_info *step;
    const char *tensor;                 /* the result that fared worst */
    const assay_difference *difference; /* in a loop, of the iteration that fared worst */
} assay_step_verdict;

typedef struct assay_report {
    size_t fault_count; /* steps whose difference does not agree; the verdict is a pass if there are none */
    size_t step_count;
    const assay_step_verdict *const *steps; /* in the order in which they ran */
    /* Nodes of the file that no step covered: they lead to no output, or lie in a branch that was not taken. */
    size_t uncovered_count;
    const assay_node_info *const *uncovered;
} assay_report;

/* Runs the session's production plan once on its inputs, and holds every step against the nodes of the model's file
 * that it stands for, evaluated in double precision on that step's own inputs. By default a float may differ by a
 * bound on honest rounding that is worked out for each element; in a cumulative comparison, as in assay_compare.
 * Results that differ are no error: see the report. The session's outputs are those of the run. */
ASSAY_API assay_status assay_verify(assay_session *session, const assay_verify_options *options, assay_report **report,
                                    assay_error *error);
/* Compares two end results, as a report of one verdict that has no step. By default floats agree within
 * 1e-3 * (|expected| + the RMS of expected), or with 5e-2 where roundings flip. */
ASSAY_API assay_status assay_compare(const assay_tensor *actual, const assay_tensor *expected,
                                     const assay_verify_options *options, assay_report **report, assay_error *error);
ASSAY_API void assay_report_free(assay_report *report);

#ifdef __cplusplus
}
#endif

#endif
