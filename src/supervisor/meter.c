#include "supervisor/supervision.h"

#include "base/timestamp.h"
#include "cost/inbox.h"
#include "cost/ledger.h"

#define BUSY_INTERVAL     (200 * EBB_MILLISECOND)
#define QUIET_INTERVAL    EBB_SECOND
#define QUIET_CORES       0.05
#define UNPOSTED_CPU_MIN  0.05
#define UNPOSTED_SHARE    0.01
#define INBOX_SIZE_TAKEN  ((size_t)256 << 10)
#define SETTLE_RETRY_WAIT (10 * EBB_MINUTE)

static double in_seconds(ebb_time span)
{
    return (double)span / EBB_SECOND;
}

static bool is_alive(const supervised_job *job)
{
    return !job_state_has_ended(job->record.state);
}

static double *pending_of(supervised_job *job)
{
    if (!job->meter.pending_since)
        job->meter.pending_since = supervision_now();
    return job->meter.pending.of;
}

static bool is_stalled(const job_record *record)
{
    return record->state == JOB_BLOCKED || (record->state == JOB_RUNNING && record->alarms.stall.cause);
}

void meter_time_job(supervised_job *job)
{
    ebb_time now = host_steady_time();
    double seconds = job->meter.timed_at ? in_seconds(now - job->meter.timed_at) : 0;
    job->meter.timed_at = now;
    if (!is_alive(job))
        return;
    double *pending = pending_of(job);
    pending[QUANTITY_STATE] += (double)job->record.counters.state_bytes / USAGE_GIB * seconds;
    if (job->record.state == JOB_SLEEPING || job->record.state == JOB_WAITING)
        pending[QUANTITY_ASLEEP] += seconds;
    if (is_stalled(&job->record))
        pending[QUANTITY_STALLED] += seconds;
}

static uint64_t bucket_requests(const engine_counters *counters)
{
    return counters->bucket_reads + counters->bucket_writes + counters->bucket_lists;
}

static ebb_time last_sample(const worker_process *worker)
{
    return worker->meter.sampled_at ? worker->meter.sampled_at : worker->started_at;
}

/* Gives the worker's job all that the worker has used since the last time. */
static void count_worker(worker_process *worker)
{
    worker_meter *meter = &worker->meter;
    const engine_counters *before = &meter->counted, *after = &meter->latest;
    ebb_time now = host_steady_time();
    double seconds = in_seconds(now - last_sample(worker)), *pending = pending_of(worker->job);
    double cpu_seconds = meter->processes.cpu_seconds - meter->counted_cpu_seconds;
    pending[QUANTITY_CPU] += cpu_seconds;
    pending[QUANTITY_MEMORY] += meter->resident_bytes / USAGE_GIB * seconds;
    pending[QUANTITY_SHUFFLE] += (double)meter_growth(before->shuffle_bytes, after->shuffle_bytes);
    pending[QUANTITY_FN_API] += (double)meter_growth(before->fn_api_bytes, after->fn_api_bytes);
    pending[QUANTITY_STORE_REQUESTS] += (double)meter_growth(bucket_requests(before), bucket_requests(after));
    pending[QUANTITY_RECORDS_IN] += (double)meter_growth(before->rows_in, after->rows_in);
    pending[QUANTITY_RECORDS_OUT] += (double)meter_growth(before->rows_out, after->rows_out);
    pending[QUANTITY_AWAKE] += seconds;
    meter->is_quiet = cpu_seconds < seconds * QUIET_CORES;
    const job_record *record = &worker->job->record;
    if (record->streaming && !is_stalled(record) && meter->is_quiet && before->rows_in == after->rows_in)
        pending[QUANTITY_IDLE] += seconds;
    meter->counted = meter->latest;
    meter->counted_cpu_seconds = meter->processes.cpu_seconds;
    meter->sampled_at = now;
}

static bool has_named_job(const worker_process *worker)
{
    return worker->job && !worker->job->candidate.answer;
}

static void sample(worker_process *worker)
{
    meter_processes_sample(&worker->meter.processes, worker->process.id);
    /* The dead have no memory, though they had until now. */
    if (worker->meter.processes.resident_bytes > 0)
        worker->meter.resident_bytes = worker->meter.processes.resident_bytes;
    count_worker(worker);
}

static size_t count_alive(const supervisor *self)
{
    size_t count = 0;
    for (size_t i = 0; i < self->jobs.count; i++)
        count += is_alive(self->jobs.items[i]);
    return count;
}

/* Under `ebb run` the supervisor exists for the one job. */
static double take_own_cpu_seconds(supervisor *self)
{
    struct rusage used;
    if (self->role != ROLE_SOLO || getrusage(RUSAGE_SELF, &used) != 0)
        return 0;
    double before = self->meter.own_cpu_seconds;
    self->meter.own_cpu_seconds = meter_cpu_seconds(&used);
    return self->meter.own_cpu_seconds - before;
}

/* `sharers` jobs divide the machine. */
static void close_entry(supervisor *self, supervised_job *job, size_t sharers)
{
    meter_time_job(job);
    job_meter *meter = &job->meter;
    double *pending = meter->pending.of, seconds = pending[QUANTITY_AWAKE] + pending[QUANTITY_ASLEEP];
    if (seconds < usage_quantities[QUANTITY_ASLEEP].resolution && pending[QUANTITY_CPU] == 0) {
        meter->pending_since = is_alive(job) ? supervision_now() : 0;
        return;
    }
    if (self->meter.machine.cores == 0)
        self->meter.machine = meter_machine_size();
    seconds /= (double)MAX(sharers, 1);
    pending[QUANTITY_CPU] += take_own_cpu_seconds(self);
    pending[QUANTITY_RESERVED_CPU] = self->meter.machine.cores * seconds;
    pending[QUANTITY_RESERVED_MEMORY] = self->meter.machine.bytes / USAGE_GIB * seconds;
    const job_record *record = &job->record;
    inbox_encode(&(inbox_entry){meter->pending_since, slice_of(record->name),
                                slice_of(record->labels ? record->labels : ""), record->streaming,
                                meter->pending},
                 &self->meter.entries);
    usage_add(&meter->posted, &meter->pending);
    budgets_note_usage(self, job, &meter->pending);
    meter->pending = (usage){0};
    meter->pending_since = is_alive(job) ? supervision_now() : 0;
}

static ebb_status settle(supervisor *self, ebb_error *error)
{
    ledger *books;
    ebb_status status = ledger_open(self->home, 0, &books, error);
    if (status == EBB_OK)
        status = ledger_settle(books, supervision_now(), error);
    ledger_close(books);
    memory_return_to_system();
    if (status != EBB_OK)
        self->meter.may_settle_at = host_steady_time() + SETTLE_RETRY_WAIT;
    return status == EBB_UNAVAILABLE ? EBB_OK : status;
}

static void post_entries(supervisor *self)
{
    supervisor_meter *meter = &self->meter;
    if (meter->entries.size && self->home) {
        ebb_error error;
        size_t inbox_size;
        bool is_lost = inbox_post(self->home, buffer_slice(&meter->entries), &inbox_size, &error) != EBB_OK;
        if (is_lost && !meter->has_warned)
            log_warning("%s; jobs go on, but their cost is not recorded", error.message);
        meter->has_warned = is_lost;
        if (!is_lost && inbox_size >= INBOX_SIZE_TAKEN && host_steady_time() >= meter->may_settle_at &&
            settle(self, &error) != EBB_OK)
            log_warning("%s; jobs go on, and their cost waits in its inbox", error.message);
    }
    buffer_release(&meter->entries);
}

void meter_post_job(supervisor *self, supervised_job *job)
{
    close_entry(self, job, count_alive(self) + !is_alive(job));
    post_entries(self);
}

void meter_worker_closed(worker_process *worker)
{
    /* The harnesses of one that was killed are in nobody's final account. */
    bool has_more_to_tell = worker->meter.sampled_at || !worker->has_reported_end;
    if (has_named_job(worker) && worker->process.id && has_more_to_tell && !worker->meter.saw_death)
        meter_processes_sample(&worker->meter.processes, worker->process.id);
    worker->meter.saw_death = true;
}

void meter_worker_reaped(supervisor *self, worker_process *worker)
{
    if (!has_named_job(worker))
        return;
    meter_processes_close(&worker->meter.processes, &worker->process.usage);
    if (worker->meter.resident_bytes == 0)
        worker->meter.resident_bytes = worker->meter.processes.resident_bytes;
    count_worker(worker);
    meter_post_job(self, worker->job);
}

static ebb_time next_sample(const worker_process *worker)
{
    if (!has_named_job(worker) || !worker->process.id)
        return NEVER;
    return last_sample(worker) + (worker->meter.is_quiet ? QUIET_INTERVAL : BUSY_INTERVAL);
}

static void close_all_entries(supervisor *self)
{
    size_t sharers = count_alive(self);
    for (size_t i = 0; i < self->jobs.count; i++)
        close_entry(self, self->jobs.items[i], sharers);
}

ebb_time meter_tend(supervisor *self)
{
    if (!self->home)
        return NEVER;
    ebb_time now = host_steady_time(), next = NEVER;
    bool minute_ends = now >= self->meter.minute_ends_at;
    for (size_t i = 0; i < self->workers.count; i++) {
        worker_process *worker = self->workers.items[i];
        ebb_time due = next_sample(worker);
        if (due != NEVER && (now >= due || minute_ends)) {
            sample(worker);
            if (worker->job->meter.pending.of[QUANTITY_CPU] >=
                MAX(UNPOSTED_CPU_MIN, worker->meter.counted_cpu_seconds * UNPOSTED_SHARE))
                close_entry(self, worker->job, count_alive(self));
        }
        next = MIN(next, next_sample(worker));
    }
    if (minute_ends) {
        close_all_entries(self);
        ebb_time rest = EBB_MINUTE - floor_modulo(supervision_now(), EBB_MINUTE);
        self->meter.minute_ends_at = host_steady_time() + rest + EBB_MILLISECOND;
    }
    post_entries(self);
    return MIN(next, self->meter.minute_ends_at);
}

void meter_close(supervisor *self)
{
    close_all_entries(self);
    post_entries(self);
}
