#include "supervisor/supervision.h"

#include "base/timestamp.h"
#include "supervisor/job_log.h"

#include <signal.h>

#define BACK_OFF_MIN     (100 * EBB_MILLISECOND)
#define BACK_OFF_MAX     (5 * EBB_MINUTE)
#define HEALTHY_AFTER    EBB_MINUTE        /* A worker that lasts this long ends a run of failures, */
#define RECOVERED_AFTER  (10 * EBB_SECOND) /* and so does one that makes output and lasts this long. */
#define CANCEL_PATIENCE  (5 * EBB_SECOND)
#define SAVE_AGAIN_AFTER (5 * EBB_SECOND)

void lifecycle_save(supervisor *self, supervised_job *job, job_list_write how, bool durable)
{
    if (!job->is_listed)
        return;
    ebb_error error;
    how = job->is_unclaimed ? JOB_LIST_CLAIM : how;
    bool failed = job_list_put(self->list, &job->record, how, durable || job->is_unsaved, &error) != EBB_OK;
    job->is_unsaved = failed;
    job->is_unclaimed = failed && how == JOB_LIST_CLAIM;
    if (failed && !self->save_again_at)
        self->save_again_at = host_steady_time() + SAVE_AGAIN_AFTER;
    if (failed && !self->told_of_list_failure)
        log_warning("%s; jobs go on, but it is out of date until it can be written", error.message);
    self->told_of_list_failure = failed;
}

ebb_time lifecycle_save_again(supervisor *self, bool at_once)
{
    if (self->save_again_at && (at_once || host_steady_time() >= self->save_again_at)) {
        self->save_again_at = 0;
        for (size_t i = 0; i < self->jobs.count; i++)
            if (self->jobs.items[i]->is_unsaved)
                lifecycle_save(self, self->jobs.items[i], JOB_LIST_UPDATE, true);
    }
    return self->save_again_at ? self->save_again_at : NEVER;
}

void lifecycle_tell(void *subscriber, ebb_time at, log_level level, const char *text)
{
    const subscription *to = subscriber;
    const char *failure = to->job->record.failure;
    if (!to->listener->omits_failure || !failure || strcmp(text, failure) != 0)
        to->listener->on_message(to->listener->context, at, level, text);
}

static void keep_message(supervisor *self, const supervised_job *job, log_level level, const char *text)
{
    ebb_time now = MAX(supervision_now(), job->record.submitted_at);
    if (job->is_listed)
        job_log_append(self->home, job->record.name, now, level, text);
    for (size_t i = 0; i < self->subscriptions.count; i++) {
        subscription *each = self->subscriptions.items[i];
        if (each->job == job && each->listener->on_message)
            lifecycle_tell(each, now, level, text);
    }
}

void lifecycle_log(supervisor *self, const supervised_job *job, log_level level, const char *format, ...)
{
    arena memory = {0};
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vprintf(&memory, format, arguments);
    va_end(arguments);
    /* A server's JSON log is for a collector, which can tell the jobs apart. */
    if (self->role == ROLE_SOLO || log_is_json())
        log_write_for_job(job->record.name, level, text);
    keep_message(self, job, level, text);
    arena_release(&memory);
}

void lifecycle_alert(supervisor *self, const supervised_job *job, log_level level, const char *text)
{
    lifecycle_log(self, job, level, "%s", text);
    if (self->role != ROLE_SOLO && !log_is_json())
        (level == LOG_LEVEL_INFO ? log_info : log_warning)("job '%s': %s", job->record.name, text);
}

static void show_change(const supervisor *self, const supervised_job *job)
{
    if (self->solo && self->solo->on_change)
        self->solo->on_change(self->solo->context, &job->record);
}

static void announce(supervisor *self, const supervised_job *job)
{
    job_summary summary = supervision_summary(job);
    for (size_t i = 0; i < self->subscriptions.count; i++) {
        const subscription *each = self->subscriptions.items[i];
        if (each->job == job && each->listener->on_state)
            each->listener->on_state(each->listener->context, &summary);
    }
    show_change(self, job);
}

void lifecycle_enter(supervisor *self, supervised_job *job, job_state state, const char *reason)
{
    job_record *record = &job->record;
    if (record->state == JOB_SLEEPING)
        sleep_end(job);
    if (job_state_has_ended(state))
        meter_post_job(self, job);
    else
        meter_time_job(job);
    stalls_note_state(self, job, state);
    record->state = state;
    record->changed_at = supervision_now();
    job_record_set_text(&record->reason, reason);
    bool ended = job_state_has_ended(state);
    if (ended) {
        budgets_note_end(self, job);
        job->ending_as = JOB_WAITING;
        job->owner = 0;
        record->draining = false;
        admission_tidy_after(self, job);
        self->may_forget_jobs |= job->is_listed;
    }
    lifecycle_save(self, job, JOB_LIST_UPDATE,
                   ended && self->role == ROLE_SERVER && !record->needs_client && record->state_location);
    announce(self, job);
}

void lifecycle_queue(supervisor *self, supervised_job *job)
{
    job->ready_at = host_steady_time();
    lifecycle_enter(self, job, JOB_WAITING, "waiting for a free worker");
}

void lifecycle_fail(supervisor *self, supervised_job *job, const ebb_error *failure, const char *detail)
{
    buffer text = {0};
    buffer_append_text(&text, failure->message);
    if (detail && !strstr(failure->message, detail)) {
        buffer_printf(&text, "\n%s", detail);
        if (self->role == ROLE_SOLO)
            log_write_for_job(job->record.name, LOG_LEVEL_ERROR, detail);
    }
    job_record_set_text(&job->record.failure, buffer_text(&text));
    buffer_release(&text);
    keep_message(self, job, LOG_LEVEL_ERROR, job->record.failure);
    if (self->solo_outcome)
        self->solo_outcome->failure = *failure;
    else if (log_is_json())
        log_write_for_job(job->record.name, LOG_LEVEL_ERROR, job->record.failure);
    else if (!job->record.anonymous)
        log_warning("job '%s' failed: %s", job->record.name, failure->message);
    lifecycle_enter(self, job, JOB_FAILED, NULL);
}

static void end(supervisor *self, supervised_job *job, job_state state)
{
    if (!job->worker) {
        lifecycle_enter(self, job, state, NULL);
    } else if (job->ending_as != JOB_CANCELLED) {
        job->ending_as = state;
        workers_stop(job->worker, state == JOB_CANCELLED ? CANCEL_PATIENCE : STOP_PATIENCE);
        announce(self, job);
    }
}

static ebb_status resume(supervisor *self, supervised_job *job, ebb_error *error)
{
    job_record *record = &job->record;
    if (self->is_stopping)
        return ebb_fail(error, EBB_UNAVAILABLE, "the server is stopping");
    if (job->ending_as == JOB_STOPPED || job_record_has_paused(record))
        TRY(budgets_admit(self, record, error));
    if (job->ending_as == JOB_STOPPED && record->state_location)
        job->ending_as = JOB_WAITING;
    if (record->state == JOB_WAITING)
        job->ready_at = MIN(job->ready_at, host_steady_time());
    if (!job_state_has_ended(record->state))
        return EBB_OK;
    if (!job_record_has_paused(record))
        return ebb_fail(error, EBB_INVALID, "the job '%s' %s; submit it to run it again", record->name,
                        record->state == JOB_CANCELLED ? "was cancelled" : "is done");
    if (record->needs_client || !record->state_location)
        return ebb_fail(error, EBB_INVALID, "the job '%s' has %s; submit it again", record->name,
                        record->needs_client ? "a LOOPBACK environment" : "no state to go on from");
    if (!record->call.size)
        return ebb_fail(error, EBB_INVALID,
                        "the job '%s' was run without --job-name, so what may be secret was not kept; use "
                        "`ebb run` again, with --drain to close its windows%s%s",
                        record->name, record->rerun ? ": " : "", record->rerun ? record->rerun : "");
    job->failures = 0;
    record->watch_only = false;
    job_record_set_text(&record->failure, NULL);
    lifecycle_queue(self, job);
    lifecycle_save(self, job, JOB_LIST_UPDATE, true);
    return EBB_OK;
}

static ebb_status drain(supervisor *self, supervised_job *job, ebb_error *error)
{
    job_record *record = &job->record;
    bool has_open_windows = record->streaming && job_record_has_paused(record) && record->state != JOB_FAILED;
    if (record->draining || job->ending_as == JOB_CANCELLED ||
        (job_state_has_ended(record->state) && !has_open_windows))
        return EBB_OK;
    TRY(resume(self, job, error));
    record->draining = true;
    if (record->state == JOB_SLEEPING)
        lifecycle_queue(self, job);
    else if (job->worker && record->streaming)
        workers_stop(job->worker, STOP_PATIENCE);
    lifecycle_save(self, job, JOB_LIST_UPDATE, record->streaming);
    announce(self, job);
    return EBB_OK;
}

ebb_status lifecycle_order(supervisor *self, supervised_job *job, job_order order, ebb_error *error)
{
    job_state state = job->record.state;
    if (order == JOB_RESUME)
        return resume(self, job, error);
    if (order == JOB_DRAIN)
        return drain(self, job, error);
    bool may_resume =
        state == JOB_STOPPED || (job_state_has_ended(state) && !job_record_is_spent(&job->record));
    if (!job_state_has_ended(state) || (order == JOB_CANCEL && may_resume))
        end(self, job, order == JOB_CANCEL ? JOB_CANCELLED : JOB_STOPPED);
    return EBB_OK;
}

void lifecycle_progress(supervisor *self, worker_process *worker, const engine_counters *counters)
{
    supervised_job *job = worker->job;
    job_record *record = &job->record;
    record->counters = job_counters_add(&worker->earlier, counters);
    if (!worker->has_progressed && !job->is_outdated) {
        job_record_set_text(&record->failure, NULL);
        admission_settle_update(self, job, true);
    }
    worker->has_progressed = true;
    job_state state = counters->blocked ? JOB_BLOCKED : JOB_RUNNING;
    if (state != record->state)
        lifecycle_enter(self, job, state, counters->blocked ? "a sink has fallen behind" : NULL);
    else
        show_change(self, job);
    /* From here on, --reset must not be carried out again. */
    if (!record->has_begun && !job->is_outdated && record->state_location) {
        record->has_begun = true;
        lifecycle_save(self, job, JOB_LIST_UPDATE, self->role == ROLE_SERVER && !record->needs_client);
    }
}

/* Somebody waits for a job under `ebb run` or from an SDK, and would rather hear of a failure than sit
 * through restarts. A scheduler's runs would pile up behind one that never gave up. */
static bool is_worth_restarting(const supervisor *self, const job_record *record,
                                const worker_process *worker)
{
    ebb_status status = worker->failure.status;
    if (self->role == ROLE_SOLO && record->only_catches_up)
        return false;
    bool attended = self->role == ROLE_SOLO || (record->submission && worker->has_reported_end);
    return record->streaming && (status == EBB_UNAVAILABLE || (status == EBB_IO && !attended));
}

static void back_off(supervisor *self, supervised_job *job, const worker_process *worker)
{
    ebb_time now = host_steady_time();
    /* One that was killed in the middle of its work is not itself at fault. */
    bool was_killed = !worker->has_reported_end && worker->failure.status == EBB_UNAVAILABLE;
    /* What a splittable DoFn reads in its harness is not among the rows that are counted. */
    bool has_read = json_array_size(job->record.portable_stages) ||
                    job->record.counters.rows_in > worker->earlier.rows_in;
    bool progressed = has_read && job->record.counters.checkpoints > worker->earlier.checkpoints + 1;
    ebb_time lasted = now - worker->started_at;
    /* Input alone proves little: it is also read behind a record on which a harness keeps dying. */
    bool recovered = lasted >= RECOVERED_AFTER && job->record.counters.rows_out > worker->earlier.rows_out;
    if (lasted >= HEALTHY_AFTER || (progressed && (was_killed || recovered)))
        job->failures = 0;
    ebb_time pause = MIN(BACK_OFF_MIN << MIN(job->failures, 20), BACK_OFF_MAX);
    job->failures++;
    job->record.restarts++;
    job->ready_at = now + pause;
    char text[TIMESTAMP_TEXT_SIZE];
    lifecycle_log(self, job, LOG_LEVEL_WARNING, "%s; restarting in %s", worker->failure.message,
                  duration_format(pause, text));
    job_record_set_text(&job->record.failure, worker->failure.message);
    lifecycle_enter(self, job, JOB_WAITING, "backing off after a failure");
}

static void after_failure(supervisor *self, supervised_job *job, const worker_process *worker)
{
    bool restarts = is_worth_restarting(self, &job->record, worker);
    if (job->is_outdated) {
        lifecycle_queue(self, job);
    } else if (job->replaced && !restarts) {
        lifecycle_log(self, job, LOG_LEVEL_ERROR, "the update was refused, so the job goes on as it was: %s",
                      worker->failure.message);
        admission_settle_update(self, job, false);
        lifecycle_queue(self, job);
    } else if (restarts) {
        back_off(self, job, worker);
    } else {
        lifecycle_fail(self, job, &worker->failure, worker->failure_detail);
    }
}

/* The job has no worker, and gets none before its supervisor ends. */
static void leave(supervisor *self, supervised_job *job)
{
    if (self->role != ROLE_SERVER || job->record.needs_client)
        lifecycle_enter(self, job, JOB_STOPPED, NULL);
    else if (job->record.state != JOB_SLEEPING)
        lifecycle_enter(self, job, JOB_WAITING, "waiting for the server to start");
}

void lifecycle_worker_ended(supervisor *self, supervised_job *job, const worker_process *worker)
{
    const job_record *record = &job->record;
    ebb_status status = worker->failure.status;
    bool finished = status == EBB_OK && worker->ending == WORKER_FINISHED && !job->is_outdated;
    bool was_stopped =
        status == EBB_OK || status == EBB_STOPPED || (worker->was_signalled && !worker->has_reported_end);
    /* After a crash it is not known whether the worker had claimed the state. */
    if (worker->is_going)
        job->owner = status == EBB_OK && !job->is_outdated ? record->counters.owner : 0;
    if (worker->has_progressed)
        job->sleep.quiet_until = 0;
    if (status == EBB_OK)
        job->failures = 0;
    bool sleeps =
        status == EBB_OK && worker->ending == WORKER_ASLEEP && !job->is_outdated && !record->draining;
    /* The order to stop may have been taken back. */
    bool goes_on = worker->was_signalled && job->ending_as == JOB_WAITING && !self->is_stopping &&
                   job_record_can_resume(record);
    /* A bounded run that is cut short is a failure to whoever started it. */
    if (self->solo_outcome && status == EBB_STOPPED && !goes_on)
        self->solo_outcome->failure = worker->failure;

    if (finished && (!record->streaming || worker->drains == record->draining))
        lifecycle_enter(self, job, record->draining ? JOB_DRAINED : JOB_DONE, NULL);
    else if (job->ending_as == JOB_CANCELLED || (job->ending_as == JOB_STOPPED && was_stopped))
        lifecycle_enter(self, job, job->ending_as, NULL);
    else if (!was_stopped &&
             (job->ending_as == JOB_STOPPED || (self->is_stopping && self->role != ROLE_SERVER)))
        lifecycle_fail(self, job, &worker->failure, worker->failure_detail);
    else if (!was_stopped)
        after_failure(self, job, worker);
    else if (self->is_stopping && job_record_can_resume(record))
        leave(self, job);
    else if (sleeps)
        sleep_begin(self, job, worker);
    else if (record->streaming || status == EBB_OK || goes_on)
        lifecycle_queue(self, job);
    else
        lifecycle_fail(self, job, &worker->failure, NULL);
    job->is_outdated = false;
}

void lifecycle_shut_down(supervisor *self)
{
    admission_close(self);
    for (size_t i = 0; i < self->workers.count; i++)
        workers_stop(self->workers.items[i], self->role == ROLE_SOLO ? NEVER : STOP_PATIENCE);
    for (size_t i = 0; i < self->jobs.count; i++)
        if (!self->jobs.items[i]->worker && !job_state_has_ended(self->jobs.items[i]->record.state))
            leave(self, self->jobs.items[i]);
}
