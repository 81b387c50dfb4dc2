/* Every step is judged on its own inputs, so one run carries a fault in most of its steps at once. All faults of a run
 * are of one kind: gross ones then do not distort the data that subtle ones are measured on. */
#include "support/campaign.h"

#include "api/session.h"
#include "backends/backends.h"
#include "probe/random.h"
#include "support/faults.h"

#include <string.h>

static const double HARD_FROM = 1e-3, PLAIN_FROM = 3e-3;

enum extent { ONE_ELEMENT, TOP_BORDER_ELEMENT, WHOLE_CHANNEL };

static const struct recipe {
    const char *name;
    enum fault_kind kind;
    enum extent extent;
    double least, most; /* of the fault's amount */
} RECIPES[CAMPAIGN_KINDS] = {
    {"moved element", FAULT_MOVED, ONE_ELEMENT, 1e-3, 1e-1},
    {"dropped product", FAULT_DROPPED_WEIGHT, ONE_ELEMENT, 1, 1},
    {"dropped weight", FAULT_DROPPED_WEIGHT, WHOLE_CHANNEL, 1, 1},
    {"padded pixel", FAULT_SHIFTED_PADDING, TOP_BORDER_ELEMENT, 1, 1},
    {"swapped channels", FAULT_SWAPPED_CHANNELS, WHOLE_CHANNEL, 1, 1},
    {"perturbed bias", FAULT_PERTURBED_BIAS, WHOLE_CHANNEL, 1e-4, 1e-1},
};

static struct fault draw_fault(struct random *random, const struct recipe *recipe, const assay_step_info *step) {
    const assay_shape *shape = &step->output_shape;
    struct fault fault = {.tensor = step->output_name, .in_layout_change = step->node_count == 0, .kind = recipe->kind};
    for (int axis = 0; axis < shape->rank && axis < FAULT_AXES; axis++)
        fault.at[axis] =
            recipe->extent == WHOLE_CHANNEL && axis != 1 ? ALL : random_int(random, 0, shape->dims[axis] - 1);
    if (recipe->extent == TOP_BORDER_ELEMENT)
        fault.at[2] = 0;
    fault.other = random_int(random, 0, recipe->kind == FAULT_SWAPPED_CHANNELS ? shape->dims[1] - 1 : INT32_MAX);
    fault.amount = random_magnitude(random, recipe->least, recipe->most);
    return fault;
}

/* A sixth of the steps stay healthy, to show that a neighbour's fault does not get them blamed. */
static void draw_faults(struct random *random, const struct recipe *recipe, const assay_report *healthy,
                        struct faulty_backend *faulty) {
    faulty->fault_count = 0;
    for (size_t i = 0; i < healthy->step_count; i++) {
        const assay_step_info *step = healthy->steps[i]->step;
        if (step->output_shape.rank >= 2 && shape_count(&step->output_shape) > 0 && !random_one_in(random, 6))
            faulty->faults[faulty->fault_count++] = draw_fault(random, recipe, step);
    }
}

/* The last entry stands for all kernels that find no room. */
static struct kernel_tally *find_kernel(struct campaign *campaign, const char *name) {
    for (size_t i = 0; i < campaign->kernel_count; i++)
        if (strcmp(campaign->kernels[i].name, name) == 0 || i == MAX_CAMPAIGN_KERNELS - 1)
            return &campaign->kernels[i];
    struct kernel_tally *added = &campaign->kernels[campaign->kernel_count++];
    added->name = campaign->kernel_count < MAX_CAMPAIGN_KERNELS ? name : "others";
    return added;
}

static void count_fault(struct tally *tally, const struct fault *fault, bool caught) {
    enum severity severity = SEVERITY_SLIGHT;
    if (fault->effect >= HARD_FROM)
        severity = fault->effect < PLAIN_FROM ? SEVERITY_HARD : SEVERITY_PLAIN;
    tally->planted[severity]++;
    tally->caught[severity] += caught;
}

static const struct fault *effective_fault(const struct faulty_backend *faulty, const assay_step_info *step) {
    for (size_t i = 0; i < faulty->fault_count; i++)
        if (fault_is_in(&faulty->faults[i], step) && faulty->faults[i].effect > 0)
            return &faulty->faults[i];
    return NULL;
}

static void count_run(struct campaign *campaign, size_t kind, const struct faulty_backend *faulty,
                      const assay_report *report) {
    for (size_t i = 0; i < report->step_count; i++) {
        const assay_step_verdict *verdict = report->steps[i];
        const struct fault *fault = effective_fault(faulty, verdict->step);
        struct kernel_tally *kernel = find_kernel(campaign, verdict->step->kernel);
        bool blamed = !verdict->difference->agrees;
        if (faulty->fault_count == 0)
            kernel->worst_honest = fmax(kernel->worst_honest, verdict->difference->max_ratio);
        if (fault) {
            count_fault(&campaign->total, fault, blamed);
            count_fault(&campaign->by_kind[kind][fault->winograd], fault, blamed);
            count_fault(&kernel->tally, fault, blamed);
        } else {
            campaign->healthy_steps++;
            campaign->false_alarms += blamed;
        }
    }
}

struct subject {
    const assay_model *model;
    const assay_tensor *input;
    assay_session_options options;
    struct faulty_backend faulty;
};

/* A new session makes a new plan, and so takes up the present faults. */
static assay_status verify_once(const struct subject *subject, assay_report **report, assay_error *error) {
    assay_session *session;
    TRY(session_create(subject->model, &subject->faulty.backend, &subject->options, &session, error));
    assay_status status = assay_session_set_input(session, 0, subject->input, error);
    if (status == ASSAY_OK)
        status = assay_verify(session, NULL, report, error);
    assay_session_close(session);
    return status;
}

static assay_status run_rounds(struct subject *subject, const assay_report *healthy, size_t count,
                               struct campaign *campaign, assay_error *error) {
    struct random random = {1};
    const struct tally *total = &campaign->total;
    while (total->planted[SEVERITY_SLIGHT] + tally_planted(total) < count) {
        if (campaign->runs > CAMPAIGN_KINDS * count)
            return FAIL(error, ASSAY_UNSUPPORTED, "the model has no float32 kernels to plant faults in");
        size_t kind = campaign->runs++ % CAMPAIGN_KINDS;
        draw_faults(&random, &RECIPES[kind], healthy, &subject->faulty);
        assay_report *report;
        TRY(verify_once(subject, &report, error));
        count_run(campaign, kind, &subject->faulty, report);
        assay_report_free(report);
    }
    return ASSAY_OK;
}

assay_status campaign_run(const assay_model *model, const assay_tensor *input, size_t threads, size_t count,
                          struct campaign *campaign, assay_error *error) {
    *campaign = (struct campaign){0};
    const struct backend *cpu;
    TRY(cpu_backend_select(NULL, &cpu, error));
    struct subject subject = {.model = model, .input = input, .options = {.threads = threads}};
    faulty_backend_start(&subject.faulty, cpu, NULL);
    assay_report *healthy;
    TRY(verify_once(&subject, &healthy, error));
    count_run(campaign, 0, &subject.faulty, healthy);

    struct arena arena = {.allocator = &system_allocator};
    subject.faulty.faults = ARENA_ARRAY(&arena, struct fault, healthy->step_count);
    assay_status status =
        subject.faulty.faults ? run_rounds(&subject, healthy, count, campaign, error) : fail_no_memory(error);
    arena_release(&arena);
    assay_report_free(healthy);
    return status;
}

size_t tally_planted(const struct tally *tally) {
    return tally->planted[SEVERITY_HARD] + tally->planted[SEVERITY_PLAIN];
}

size_t tally_caught(const struct tally *tally) {
    return tally->caught[SEVERITY_HARD] + tally->caught[SEVERITY_PLAIN];
}

bool campaign_passes(const struct campaign *campaign) {
    return campaign->false_alarms == 0 && 100 * tally_caught(&campaign->total) >= 99 * tally_planted(&campaign->total);
}

static void print_share(FILE *stream, size_t caught, size_t planted) {
    fprintf(stream, "  %5zu/%-5zu", caught, planted);
    if (planted)
        fprintf(stream, " %5.1f%%", 100.0 * (double)caught / (double)planted);
    else
        fprintf(stream, " %6s", "");
}

static void print_tally(FILE *stream, const char *name, const char *algorithm, const struct tally *tally) {
    fprintf(stream, "\n%-20s %-8s", name, algorithm);
    print_share(stream, tally_caught(tally), tally_planted(tally));
    print_share(stream, tally->caught[SEVERITY_HARD], tally->planted[SEVERITY_HARD]);
    print_share(stream, tally->caught[SEVERITY_SLIGHT], tally->planted[SEVERITY_SLIGHT]);
}

void campaign_print(const struct campaign *campaign, FILE *stream) {
    fprintf(stream, "Faults caught, by the most that they move an element as a share of the tensor's RMS\n\n");
    fprintf(stream, "%29s%20s%20s%20s  %s", "", "1e-3 and more", "1e-3 to 3e-3", "under 1e-3", "honest error / bound");
    for (size_t kind = 0; kind < CAMPAIGN_KINDS; kind++) {
        print_tally(stream, RECIPES[kind].name, "direct", &campaign->by_kind[kind][false]);
        print_tally(stream, "", "Winograd", &campaign->by_kind[kind][true]);
    }
    fputc('\n', stream);
    for (size_t i = 0; i < campaign->kernel_count; i++) {
        print_tally(stream, campaign->kernels[i].name, "", &campaign->kernels[i].tally);
        fprintf(stream, "  %.3f", campaign->kernels[i].worst_honest);
    }
    fputc('\n', stream);
    print_tally(stream, "all", "", &campaign->total);
    fprintf(stream, "\n\n%zu runs; %zu of %zu healthy steps were blamed\n", campaign->runs, campaign->false_alarms,
            campaign->healthy_steps);
}
