#include "supervisor/supervision.h"

#include "base/files.h"
#include "job/labels.h"
#include "job/location.h"
#include "supervisor/control.h"

#include <fnmatch.h>
#include <stdlib.h>

supervised_job *admission_new_job(const supervisor *self, job_record record)
{
    supervised_job *job = memory_new(supervised_job);
    job->record = record;
    job->record.wakes_at = EBB_TIME_MAX;
    job_record_set_text(&job->record.host, self->host_name);
    return job;
}

void admission_remove_submission(job_record *record)
{
    if (record->submission)
        files_remove_tree(host_system(), record->submission);
    job_record_set_text(&record->submission, NULL);
}

static void free_replaced(supervised_job *job)
{
    if (job->replaced)
        job_record_release(job->replaced);
    free(job->replaced);
    job->replaced = NULL;
}

void admission_free(supervisor *self, supervised_job *job)
{
    list_remove(self->jobs, job);
    list_remove(self->candidates, job);
    for (size_t i = self->subscriptions.count; i-- > 0;) {
        subscription *each = self->subscriptions.items[i];
        if (each->job == job) {
            list_remove(self->subscriptions, each);
            free(each);
        }
    }
    sleep_end(job);
    free_replaced(job);
    job_record_release(&job->record);
    buffer_release(&job->metrics);
    free(job->budget.stop_reason);
    free(job);
}

void admission_refuse(supervisor *self, supervised_job *candidate, const ebb_error *refusal)
{
    candidate->candidate.answer(candidate->candidate.context, NULL, refusal);
    if (candidate->worker)
        candidate->worker->job = NULL;
    admission_remove_submission(&candidate->record);
    admission_free(self, candidate);
}

void admission_close(supervisor *self)
{
    self->is_stopping = true;
    ebb_error refusal;
    error_set(&refusal, self->role == ROLE_SOLO ? EBB_STOPPED : EBB_UNAVAILABLE,
              "stopped before the job began");
    while (self->candidates.count)
        admission_refuse(self, self->candidates.items[0], &refusal);
}

static void apply(supervisor *self, job_record record, candidacy candidate)
{
    record.submitted_at = record.changed_at = supervision_now();
    record.counters.watermark = EBB_TIME_MAX;
    supervised_job *job = admission_new_job(self, record);
    job->candidate = candidate;
    job->record.watch_only = candidate.watch_only;
    list_append(self->candidates, job);
    if (self->is_stopping)
        admission_close(self);
}

void admission_apply(supervisor *self, slice call, candidacy candidate)
{
    job_record record = {0};
    buffer_append_slice(&record.call, call);
    apply(self, record, candidate);
}

/* What Beam's Python, Go and Java SDKs call a job that the user did not name. */
static bool is_made_up(const char *name)
{
    static const char *const patterns[] = {"job", "go-job-[0-9]*-[0-9]*", "beamapp-*",
                                           "*-[01][0-9][0-3][0-9][0-2][0-9][0-5][0-9][0-5][0-9]-*"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

static bool is_in_use_by_a_bounded_job(const supervisor *self, const char *name)
{
    for (size_t i = 0; i < self->candidates.count; i++)
        if (self->candidates.items[i]->record.name &&
            strcmp(self->candidates.items[i]->record.name, name) == 0)
            return true;
    const supervised_job *job = supervision_find(self, name);
    return job && !job->record.streaming && !job_state_has_ended(job->record.state);
}

void admission_apply_for_sdk(supervisor *self, const job_submission *submission, candidacy candidate)
{
    arena memory = {0};
    const char *name = submission->name && *submission->name ? submission->name : "job";
    bool anonymous = submission->needs_client || is_made_up(name) || is_in_use_by_a_bounded_job(self, name);
    name = location_fit_job_name(name, &memory);
    job_record record = {.needs_client = submission->needs_client, .anonymous = anonymous};
    job_record_set_text(&record.name, anonymous ? supervision_unique_name(name, &memory) : name);
    job_record_set_text(&record.submission, submission->directory);
    char *const words[] = {arena_printf(&memory, "%s/pipeline.pb", submission->directory)};
    job_call_encode(&(job_call){.directory = job_call_directory(&memory), .words = words, .word_count = 1},
                    &record.call);
    apply(self, record, candidate);
    arena_release(&memory);
}

static ebb_status check_place(supervisor *self, const supervised_job *candidate,
                              const supervised_job *namesake, ebb_error *error)
{
    const job_record *record = &candidate->record;
    bool is_taken = namesake && !job_state_has_ended(namesake->record.state);
    if (candidate->candidate.watch_only && (is_taken || !record->streaming))
        return ebb_fail(error, EBB_INVALID, "--watch-only is for a stream that this server is not running");
    if (self->role == ROLE_SOLO && self->jobs.count && !namesake)
        return ebb_fail(error, EBB_INVALID, "`ebb run` has only the job '%s'; start `ebb serve` for others",
                        self->jobs.items[0]->record.name);
    if (!is_taken)
        return EBB_OK;
    if (!namesake->record.streaming || !record->streaming)
        return ebb_fail(error, EBB_INVALID,
                        "the job '%s' has not ended, and only a stream can be updated by a stream; cancel it "
                        "first, or choose another --job-name",
                        record->name);
    if (!location_is_same(namesake->record.state_location, record->state_location))
        return ebb_fail(
            error, EBB_INVALID,
            "the job '%s' is running with its state in %s; give the same --state to update it, or "
            "stop it first",
            record->name, namesake->record.state_location);
    return EBB_OK;
}

/* The job keeps its place, and so its listeners, and takes the candidate's record. */
static void replace(supervisor *self, supervised_job *job, job_record *record)
{
    sleep_end(job);
    meter_post_job(self, job);
    job_record old = job->record;
    job->record = *record;
    *record = (job_record){0};
    job->ending_as = JOB_WAITING;
    job->failures = 0;
    job->owner = 0;
    job->metrics.size = 0;
    if (!job_state_has_ended(old.state)) {
        job->record.state = old.state;
        job->record.counters = old.counters;
        job->record.alarms = old.alarms;
    }
    if (job_state_has_ended(old.state) || job->replaced) {
        admission_remove_submission(&old);
        job_record_release(&old);
    } else {
        job->replaced = memory_new(job_record);
        *job->replaced = old;
        lifecycle_log(self, job, LOG_LEVEL_INFO, "updating the pipeline");
    }
    if (job->worker) {
        job->is_outdated = true;
        workers_stop(job->worker, STOP_PATIENCE);
    }
}

void admission_settle_update(supervisor *self, supervised_job *job, bool keep)
{
    if (!job->replaced)
        return;
    if (!keep) {
        job_record refused = job->record;
        job->record = *job->replaced;
        job->record.counters = refused.counters;
        job->record.alarms = refused.alarms;
        *job->replaced = refused;
        lifecycle_save(self, job, JOB_LIST_CLAIM, true);
    }
    admission_remove_submission(job->replaced);
    free_replaced(job);
}

/* The list has one entry for each name, and the server would forget a job whose entry another host took. Only
 * a later copy of the job may do that. The runs that a watched job is there to call for stay off the list. */
static ebb_status check_entry(supervisor *self, const job_record *entry, const job_record *record,
                              bool *stays_off, ebb_error *error)
{
    const job_record *held = strcmp(entry->host, CONTROL_SERVER) == 0 ? entry : NULL;
    bool is_watched = held && held->watch_only && held->state == JOB_STOPPED;
    bool is_copy = held && location_is_same(held->state_location, record->state_location);
    *stays_off = is_watched && is_copy && record->only_catches_up;
    if (is_watched ? !*stays_off : held && !is_copy && !job_record_is_spent(held))
        return ebb_fail(error, EBB_INVALID, "the server has a job '%s' already; choose another --job-name",
                        record->name);
    if (!job_state_has_ended(entry->state) &&
        location_is_same(entry->state_location, record->state_location) &&
        strcmp(entry->host, self->host_name) != 0 && control_is_alive(self->home, entry->host))
        log_info("another process is running the job '%s'; this one takes over from it", record->name);
    return EBB_OK;
}

/* The server knows its own jobs, so it needs the name's entry only for the alerts of an `ebb run`. */
static ebb_status succeed_entry(supervisor *self, job_record *record, bool *stays_off, ebb_error *error)
{
    bool is_server = self->role == ROLE_SERVER;
    job_records found;
    ebb_status status = job_list_get(self->list, record->name, &found, error);
    if (!is_server && !found.count)
        job_list_warn_of_forgotten_name(self->list, record);
    else if (!is_server && status == EBB_OK)
        status = check_entry(self, found.items, record, stays_off, error);
    if (status == EBB_OK && found.count && !*stays_off)
        stalls_inherit(self, found.items, record);
    job_records_release(&found);
    return is_server ? EBB_OK : status;
}

/* `ebb run` needs no job list, so it goes on without one. */
static ebb_status list(supervisor *self, supervised_job *job, const worker_loaded *facts, ebb_error *error)
{
    if (self->role == ROLE_SOLO && (!self->home || !(facts->streaming || facts->named)))
        return EBB_OK;
    /* It may hold passwords, and nobody has asked for this job to be kept. */
    job->record.hides_call = self->role == ROLE_SOLO && !facts->named;
    if (!job->record.hides_call)
        job_record_set_text(&job->record.rerun, NULL);
    ebb_status status = supervision_open_home(self, error);
    bool stays_off = false;
    if (status == EBB_OK)
        status = succeed_entry(self, &job->record, &stays_off, error);
    if (status == EBB_OK && !stays_off)
        status = job_list_put(
            self->list, &job->record, JOB_LIST_CLAIM,
            self->role == ROLE_SERVER && job->record.state_location && !job->record.needs_client, error);
    job->is_listed = status == EBB_OK && !stays_off;
    if (status == EBB_OK || self->role != ROLE_SOLO)
        return status;
    log_warning("%s; `ebb status` and `ebb stop` will not find this job", error->message);
    return EBB_OK;
}

supervised_job *admission_decide(supervisor *self, supervised_job *candidate, const worker_loaded *facts)
{
    ebb_error refusal;
    supervised_job *job = supervision_find(self, candidate->record.name);
    if (labels_require(candidate->record.labels, self->required_labels, &refusal) != EBB_OK ||
        check_place(self, candidate, job, &refusal) != EBB_OK ||
        (!candidate->candidate.watch_only && budgets_admit(self, &candidate->record, &refusal) != EBB_OK) ||
        list(self, candidate, facts, &refusal) != EBB_OK) {
        admission_refuse(self, candidate, &refusal);
        return NULL;
    }
    candidacy request = candidate->candidate;
    candidate->worker->job = NULL;
    candidate->worker = NULL;
    if (job) {
        replace(self, job, &candidate->record);
        admission_free(self, candidate);
    } else {
        job = candidate;
        job->candidate = (candidacy){0};
        list_remove(self->candidates, job);
        list_append(self->jobs, job);
    }
    if (request.watch_only)
        lifecycle_enter(self, job, JOB_STOPPED, "it is only watched here");
    else if (!job->worker)
        lifecycle_queue(self, job);
    request.answer(request.context, job->record.name, NULL);
    return job->record.state == JOB_WAITING ? job : NULL;
}

void admission_tidy_after(supervisor *self, supervised_job *ended)
{
    admission_settle_update(self, ended, true);
    job_record *record = &ended->record;
    bool may_resume = job_record_has_paused(record) && record->state_location;
    if (!may_resume || record->needs_client)
        admission_remove_submission(record);
}
