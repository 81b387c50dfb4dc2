/* assay bench */
#include "clock.h"
#include "job.h"
#include "steps.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WARMUP_MS = 200, TIMED_MS = 1000, FEWEST_RUNS = 3, MOST_RUNS = 100000 };

static double now_ms(void) {
    return seconds_now() * 1e3;
}

/* 0 if unknown. getrusage would report the parent process's peak where that was higher. */
static uint64_t peak_resident_bytes(void) {
    static const char key[] = "VmHWM:";
    FILE *status = fopen("/proc/self/status", "r");
    if (!status)
        return 0;
    uint64_t kibibytes = 0;
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strncmp(line, key, strlen(key)) == 0)
            kibibytes = strtoull(line + strlen(key), NULL, 10);
    fclose(status);
    return kibibytes * 1024;
}

/* Returns how long it took to get ready to run, apart from reading the inputs. */
static double load(struct job *job, const struct settings *settings) {
    double start = now_ms();
    job_open(job, settings, false);
    double opening = now_ms() - start;
    job_read_inputs(job);
    job_complete_inputs(job);
    start = now_ms();
    job_start_session(job);
    job_check(job, assay_session_prepare(job->session, &job->error));
    return opening + now_ms() - start;
}

static double time_run(struct job *job) {
    double start = now_ms();
    assay_status status = assay_session_run(job->session, &job->error);
    double elapsed = now_ms() - start;
    job_check(job, status);
    return elapsed;
}

static int compare_times(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

struct timing {
    size_t warmup, runs;
    double first, min, median, p90, max;
};

static struct timing measure(struct job *job) {
    const struct settings *settings = job->settings;
    show_progress("warming up");
    double start = now_ms();
    struct timing timing = {.first = time_run(job), .warmup = 1};
    for (; settings->warmup ? timing.warmup < settings->warmup : now_ms() - start < WARMUP_MS; timing.warmup++)
        time_run(job);

    size_t limit = settings->runs ? settings->runs : MOST_RUNS, runs = 0;
    double *times = keep(limit, sizeof *times);
    show_progress("timing");
    start = now_ms();
    while (runs < limit && (settings->runs || runs < FEWEST_RUNS || now_ms() - start < TIMED_MS))
        times[runs++] = time_run(job);
    qsort(times, runs, sizeof *times, compare_times);
    timing.runs = runs;
    timing.min = times[0];
    timing.median = (times[(runs - 1) / 2] + times[runs / 2]) / 2;
    timing.p90 = times[(9 * runs - 1) / 10];
    timing.max = times[runs - 1];
    return timing;
}

static double gflops(double flops, double milliseconds) {
    return milliseconds > 0 ? flops / milliseconds * 1e-6 : 0;
}

static void report_profile(const assay_session *session, const assay_profile *profile, struct json *json) {
    double total = 0;
    for (size_t i = 0; i < profile->step_count; i++)
        total += profile->steps[i]->median_ms;
    add_real(json, "peak_gflops", profile->peak_gflops);
    struct json *steps = add_array(json, "steps");
    struct table table = {.alignment = "rllllrrrr"};
    table_titles(&table,
                 (const char *[]){"step", "operator", "node", "kernel", "result", "ms", "time", "GFLOP/s", "of peak"});
    for (size_t i = 0; i < profile->step_count; i++) {
        const assay_step_info *step = profile->steps[i]->step;
        double milliseconds = profile->steps[i]->median_ms, rate = gflops(step->flops, milliseconds);
        double share_of_peak = profile->peak_gflops > 0 ? rate / profile->peak_gflops : 0;
        table_step(&table, i, step);
        table_cell(&table, PLAIN, shape_string(&step->output_shape));
        table_cell(&table, PLAIN, text("%.3f", milliseconds));
        table_cell(&table, PLAIN, total > 0 ? text("%.1f%%", 100 * milliseconds / total) : "");
        table_cell(&table, PLAIN, rate > 0 ? text("%.1f", rate) : "");
        table_cell(&table, PLAIN, share_of_peak > 0 ? text("%.0f%%", 100 * share_of_peak) : "");
        struct json *entry = add_step(steps, step);
        add_real(entry, "median_ms", milliseconds);
        add_real(entry, "gflops", rate);
        add_real(entry, "share_of_peak", share_of_peak);
    }
    say_heading("Steps");
    table_print(&table);
    end_line();
    say_line("The steps add up to %s.", milliseconds_string(total));
    if (profile->peak_gflops > 0)
        say_line("The measured peak is %.0f GFLOP/s; an algorithm that saves multiplications can pass it.",
                 profile->peak_gflops);
    const char *device = assay_session_describe(session)->device;
    if (device)
        say_line("Each includes a wait for the device, which an ordinary run does not make after every step.");
    note_fallbacks(fallbacks_of(profile), device, json);
}

static void report_timing(const struct timing *timing, double load_ms, const assay_profile *profile,
                          uint64_t peak_bytes, bool is_on_device, struct json *json) {
    struct table table = {.alignment = "ll"};
    table_cell(&table, DIM, "median");
    table_cell(&table, BOLD, milliseconds_string(timing->median));
    table_pair(&table, "spread",
               text("min %s, 90th percentile %s, max %s", milliseconds_string(timing->min),
                    milliseconds_string(timing->p90), milliseconds_string(timing->max)));
    table_pair(&table, "runs", text("%zu, after %zu to warm up", timing->runs, timing->warmup));
    if (profile->flops > 0 && profile->complete)
        table_pair(&table, "arithmetic",
                   text("%s at %.1f GFLOP/s", flops_string(profile->flops), gflops(profile->flops, timing->median)));
    table_pair(&table, "load",
               text("%s, then %s for the first run", milliseconds_string(load_ms), milliseconds_string(timing->first)));
    table_pair(
        &table, "memory",
        text("%s%s arena, %s packed weights",
             peak_bytes ? text("%s at the %speak; ", bytes_string(peak_bytes), is_on_device ? "host's " : "") : "",
             bytes_string(profile->arena_bytes), bytes_string(profile->packed_bytes)));
    say_heading("Latency");
    table_print(&table);

    add_real(json, "median_ms", timing->median);
    add_real(json, "min_ms", timing->min);
    add_real(json, "p90_ms", timing->p90);
    add_real(json, "max_ms", timing->max);
    add_real(json, "first_run_ms", timing->first);
    add_real(json, "load_ms", load_ms);
    add_integer(json, "runs", (int64_t)timing->runs);
    add_integer(json, "warmup_runs", (int64_t)timing->warmup);
    add_real(json, "flops", profile->flops);
    add_integer(json, "peak_memory_bytes", (int64_t)peak_bytes);
    add_integer(json, "arena_bytes", (int64_t)profile->arena_bytes);
    add_integer(json, "packed_bytes", (int64_t)profile->packed_bytes);
}

static enum exit_code bench(const struct settings *settings, struct json *json) {
    enum { MOST_PROFILED_RUNS = 200 };
    struct job job;
    double load_ms = load(&job, settings);
    struct timing timing = measure(&job);
    uint64_t peak_bytes = peak_resident_bytes();

    size_t profiled_runs = timing.runs < MOST_PROFILED_RUNS ? timing.runs : MOST_PROFILED_RUNS;
    assay_profile *profile;
    show_progress("profiling");
    job_check(&job, assay_session_profile(job.session, settings->profile ? profiled_runs : 0, &profile, &job.error));
    job_describe(&job, json);
    bool is_on_device = assay_session_describe(job.session)->device != NULL;
    if (settings->profile) {
        report_profile(job.session, profile, json);
    } else if (is_on_device) {
        end_line();
        note_device_fallbacks(&job, json);
    }
    report_timing(&timing, load_ms, profile, peak_bytes, is_on_device, json);
    assay_profile_free(profile);
    job_close(&job);
    return EXIT_DONE;
}

const struct command bench_command = {
    .name = "bench",
    .bit = BENCH,
    .summary = "measure latency, load time and memory",
    .description = "Warms the model up, then times it run by run. The load time covers opening the model, planning\n"
                   "and packing its weights. ASSAY_ISA=scalar|avx2|avx512|neon caps the instruction set.\n",
    .examples = "  assay bench resnet50.onnx --threads 1\n"
                "  assay bench model.onnx --shape input=1x3x320x320 --runs 200 --profile\n"
                "  ASSAY_ISA=avx2 assay bench model.onnx --json -\n",
    .execute = bench,
};
