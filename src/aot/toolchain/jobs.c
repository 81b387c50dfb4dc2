#include "aot/toolchain/jobs.h"

#include "base/file.h"
#include "base/process.h"
#include "base/threads.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>

enum { POLL_NANOSECONDS = 1000000, LONGEST_QUOTE = 1500 };

void job_add_word(struct job *job, const char *word) {
    job->out_of_memory |= !word || !LIST_PUSH(job->arena, &job->words, word);
}

void job_add_words(struct job *job, const char *words) {
    size_t room = strlen(words) + 1;
    const char **parted = ARENA_ARRAY(job->arena, const char *, room);
    char *letters = ARENA_ARRAY(job->arena, char, room);
    if (!parted || !letters)
        job->out_of_memory = true;
    else if (!process_split_command(words, parted, letters))
        job->open_quote = words;
    while (parted && *parted)
        job_add_word(job, *parted++);
}

static assay_status start(struct job *job, const char *folder, size_t number, assay_error *error) {
    job->log = arena_format(job->arena, "%s/%zu.log", folder, number);
    if (!job->log || job->out_of_memory || !LIST_PUSH(job->arena, &job->words, NULL))
        return fail_no_memory(error);
    if (job->open_quote)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "a quote is left open in: %s", job->open_quote);
    int cause = process_start(job->words.items, job->log, false, &job->child);
    if (cause == 0)
        return ASSAY_OK;
    job->child = 0;
    return FAIL(error, cause == ENOMEM || cause == EAGAIN ? ASSAY_NO_RESOURCES : ASSAY_BAD_ARGUMENT,
                "cannot start %s \"%s\": %s; install it, name another in %s, or write a folder of C", job->role,
                job->words.items[0], strerror(cause), job->variable);
}

/* The start of the log, without the name of a folder that is about to go. */
static void quote_log(const struct job *job, const char *folder, assay_error *error) {
    struct bytes log;
    if (file_map(job->log, &log, NULL) != ASSAY_OK || log.length == 0)
        return;
    char quote[LONGEST_QUOTE];
    size_t length = 0, folder_length = strlen(folder);
    for (size_t i = 0; i < log.length && length < sizeof quote; i++) {
        if (log.length - i > folder_length && memcmp(log.data + i, folder, folder_length) == 0)
            i += folder_length;
        else
            quote[length++] = (char)log.data[i];
    }
    while (length > 0 && quote[length - 1] == '\n')
        length--;
    error_append(error, ":\n");
    error_append(error, "%.*s", (int)length, quote);
    file_unmap(&log);
}

/* Collects the job if it has ended. Waiting for whichever child ends first could take one of the caller's own. */
static assay_status collect(struct job *job, const char *folder, assay_error *error) {
    int status = 0;
    pid_t ended = waitpid(job->child, &status, WNOHANG);
    if (ended == 0)
        return ASSAY_OK;
    job->child = 0;
    /* A caller that ignores SIGCHLD leaves no status. A failure then shows in the file that the next step misses. */
    if (ended < 0 || status == 0)
        return ASSAY_OK;
    assay_status failure = WIFSIGNALED(status) ? ASSAY_NO_RESOURCES : ASSAY_BAD_ARGUMENT;
    error_set(error, failure, "%s \"%s\" %s", job->role, job->words.items[0], process_fate(status).text);
    quote_log(job, folder, error);
    return failure;
}

assay_status jobs_run(struct job *jobs, size_t count, const char *folder, assay_error *error) {
    assay_status status = ASSAY_OK;
    size_t processors = available_processors(), started = 0, running = 0;
    while (running > 0 || (status == ASSAY_OK && started < count)) {
        if (status == ASSAY_OK && started < count && running < processors) {
            status = start(&jobs[started], folder, started, error);
            started++;
        } else {
            nanosleep(&(struct timespec){.tv_nsec = POLL_NANOSECONDS}, NULL);
        }
        running = 0;
        for (struct job *job = jobs; job < jobs + started; job++) {
            assay_status outcome = job->child ? collect(job, folder, status == ASSAY_OK ? error : NULL) : ASSAY_OK;
            status = status == ASSAY_OK ? outcome : status;
            running += job->child != 0;
        }
    }
    return status;
}
