/* The steps of `assay train`, and what happens between them. */
#include "clock.h"
#include "ranks.h"
#include "training.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { RATE_STAGES = 1000, BAR_WIDTH = 16, DEFAULT_CHECKPOINT_SECONDS = 60 };

/* Steps are taken in bursts of about this many seconds. The result does not depend on where those end. */
static const double BURST_SECONDS = 0.1;

static _Atomic int interrupt;

struct loop {
    const struct training *training;
    uint64_t burst, first_step;
    double start, last_save;
    assay_score epoch; /* so far */
};

static void note_interrupt(int number) {
    interrupt = number;
}

/* A second interrupt takes its usual course, and one that is ignored stays so. */
static void catch_interrupts(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = (int)(SA_RESETHAND | SA_RESTART)}, usual;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (sigaction(numbers[i], NULL, &usual) == 0 && usual.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
}

static _Noreturn void stop(const struct training *training, int number) {
    save_checkpoint(training);
    warn("stopped after step %" PRIu64 " of %" PRIu64 "; the same command goes on from %s", steps_taken(training),
         training->steps, training->checkpoint);
    ranks_leave();
    signal(number, SIG_DFL);
    raise(number);
    _Exit(EXIT_TROUBLE);
}

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* The rate follows from the step alone, as a resumed run needs. Returns the step up to which it holds. */
static uint64_t apply_schedule(const struct training *training) {
    uint64_t length = (training->steps + RATE_STAGES - 1) / RATE_STAGES,
             first = steps_taken(training) / length * length;
    bool is_constant = training->settings->constant_rate;
    double share = is_constant ? 1 : (1 + cos(M_PI * (double)first / (double)training->steps)) / 2;
    assay_error error;
    check(assay_trainer_set_learning_rate(training->trainer, training->first_rate * share, &error), &error);
    return is_constant ? training->steps : first + length;
}

struct score_text {
    char text[64];
};

static struct score_text score_text(const struct training *training, const assay_score *score) {
    struct score_text result;
    bool has_classes = training->options.loss == ASSAY_CROSS_ENTROPY;
    snprintf(result.text, sizeof result.text, has_classes ? "loss %#.4g, accuracy %.2f%%" : "loss %#.4g", score->loss,
             100 * score->accuracy);
    return result;
}

static void report_score(const struct training *training, const assay_score *score, struct json *json) {
    say(PLAIN, "%s", score_text(training, score).text);
    add_real(json, "loss", score->loss);
    if (training->options.loss == ASSAY_CROSS_ENTROPY)
        add_real(json, "accuracy", score->accuracy);
}

static void show_bar(const struct loop *loop) {
    uint64_t taken = steps_taken(loop->training), total = loop->training->steps;
    int filled = (int)(taken * BAR_WIDTH / total);
    double left = (seconds_now() - loop->start) / (double)(taken - loop->first_step) * (double)(total - taken);
    show_progress("[%-*.*s] %s, %.0f %s left", BAR_WIDTH, filled, "################",
                  score_text(loop->training, &loop->epoch).text, ceil(left < 100 ? left : left / 60),
                  left < 100 ? "s" : "min");
}

static assay_score validate(const struct training *training) {
    assay_score score = {.size = sizeof score};
    assay_error error;
    check(assay_trainer_evaluate(training->trainer, &training->validation->dataset, &score, &error), &error);
    return score;
}

static void take_burst(struct loop *loop, uint64_t end) {
    const struct training *training = loop->training;
    double start = seconds_now();
    uint64_t last = least(end, steps_taken(training) + loop->burst), count = last - steps_taken(training);
    while (steps_taken(training) < last) {
        assay_score score = {.size = sizeof score}, *epoch = &loop->epoch;
        assay_error error;
        size_t steps = (size_t)(least(last, apply_schedule(training)) - steps_taken(training));
        check(assay_trainer_run(training->trainer, &training->data->dataset, steps, &score, &error), &error);
        epoch->samples += score.samples;
        double share = (double)score.samples / (double)epoch->samples;
        epoch->loss += (score.loss - epoch->loss) * share;
        epoch->accuracy += (score.accuracy - epoch->accuracy) * share;
    }
    double fitting = BURST_SECONDS * (double)count / fmax(seconds_now() - start, 1e-6);
    loop->burst = ranks_largest(least((uint64_t)fitting + 1, 2 * loop->burst));
}

static void between_bursts(struct loop *loop) {
    struct optional_real interval = loop->training->settings->checkpoint_seconds;
    int number = (int)ranks_largest((uint64_t)interrupt);
    if (number)
        stop(loop->training, number);
    if (seconds_now() - loop->last_save >= (interval.given ? interval.value : DEFAULT_CHECKPOINT_SECONDS)) {
        save_checkpoint(loop->training);
        loop->last_save = seconds_now();
    }
    show_bar(loop);
}

static void report_epoch(const struct loop *loop, uint64_t epoch, struct json *epochs) {
    const struct training *training = loop->training;
    struct json *entry = add_object(epochs, NULL);
    assay_score validation = training->validation && training->leads ? validate(training) : (assay_score){0};
    add_integer(entry, "epoch", (int64_t)epoch);
    add_integer(entry, "step", (int64_t)steps_taken(training));
    say(BOLD, "Epoch %" PRIu64, epoch);
    say(PLAIN, ", step %" PRIu64 ": ", steps_taken(training));
    report_score(training, &loop->epoch, entry);
    if (training->validation) {
        say(PLAIN, "; validation ");
        report_score(training, &validation, add_object(entry, "validation"));
    }
    end_line();
    flush_results();
}

void take_steps(const struct training *training, struct json *json) {
    struct loop loop = {training, 1, steps_taken(training), seconds_now(), seconds_now(), {0}};
    struct json *epochs = add_array(json, "epochs");
    catch_interrupts();
    while (steps_taken(training) < training->steps) {
        uint64_t epoch = steps_taken(training) * training->batch / training->data->count + 1;
        uint64_t end = least(steps_for_epochs(training, epoch), training->steps);
        for (loop.epoch = (assay_score){0}; steps_taken(training) < end;) {
            take_burst(&loop, end);
            between_bursts(&loop);
        }
        report_epoch(&loop, epoch, epochs);
    }
    add_real(json, "seconds", seconds_now() - loop.start);
}
