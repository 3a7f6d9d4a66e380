#include "engine/bundle.h"

#include "base/log.h"
#include "engine/bundle_splitting.h"
#include "engine/script_stage.h"

#include <stdlib.h>

#define FAILURES_MAX 4                      /* Attempts that end in a user's exception. */
#define LOSSES_MAX   8                      /* Attempts that end with the harness's death. */
#define RETRY_DELAY  (25 * EBB_MILLISECOND) /* Doubles with each attempt. */

#define TIMERS_MAX 10000

static const portable_spec *spec_of(const bundle *self)
{
    return &self->stage->running->portable;
}

static const element_coder *coder_of(const bundle *self)
{
    return &self->stage->running->inputs[0]->coder;
}

bundle *bundle_create(portable_stage *stage, stage_lane *lane)
{
    const portable_spec *spec = &stage->running->portable;
    bundle *self = lane->running = memory_new(bundle);
    self->stage = stage;
    self->lane = lane;
    self->came_after = EBB_TIME_MAX;
    self->timers = memory_array(buffer, spec->timer_family_count + 1);
    self->timer_slices = memory_array(slice, spec->timer_family_count + 1);
    self->side_versions = memory_array(uint64_t, spec->side_input_count + 1);
    stage->team->bundles_running++;
    return self;
}

static void leave_lane(bundle *self)
{
    if (self->lane->running != self)
        return;
    self->lane->running = NULL;
    self->stage->team->bundles_running--;
}

static void abandon(bundle *self)
{
    if (self->handle)
        spec_of(self)->ops->release(self->handle);
    self->handle = NULL;
    pthread_mutex_lock(&self->stage->lock);
    if (self->transaction)
        keyed_transaction_abort(self->transaction);
    self->transaction = NULL;
    pthread_mutex_unlock(&self->stage->lock);
}

void bundle_destroy(bundle *self)
{
    abandon(self);
    leave_lane(self);
    for (uint32_t i = 0; i < spec_of(self)->timer_family_count; i++)
        buffer_release(&self->timers[i]);
    buffer_release(&self->input);
    free(self->blocks);
    free(self->withheld);
    free(self->ends);
    free(self->timers);
    free(self->timer_slices);
    free(self->side_versions);
    free(self);
}

/* ---- State ---- */

/* Locks the stage, and opens its store if it has one. */
static store_reader *enter_state(portable_stage *stage)
{
    pthread_mutex_lock(&stage->lock);
    return stage->state ? store_reader_open(stage->state) : NULL;
}

static void leave_state(portable_stage *stage, store_reader *stored)
{
    if (stored)
        store_reader_close(stored);
    pthread_mutex_unlock(&stage->lock);
}

static ebb_status serve_state(void *context, const state_request *request, buffer *answer, ebb_error *error)
{
    bundle *self = context;
    const side_gate *gate = &self->stage->gate;
    bool of_side = request->kind >= STATE_SIDE_ITERABLE;
    store_reader *stored = enter_state(self->stage);
    ebb_status status;
    if (of_side && request->side_input < gate->count && request->action == STATE_GET)
        status = side_input_serve(gate->sides[request->side_input].values, stored, request, answer, error);
    else if (!of_side && self->transaction)
        status = keyed_transaction_serve(self->transaction, stored, request, answer, error);
    else
        status = ebb_fail(error, EBB_INVALID, "the bundle has no such state");
    leave_state(self->stage, stored);
    return status;
}

static ebb_status commit_state(bundle *self, const slice *timers, ebb_error *error)
{
    portable_stage *stage = self->stage;
    /* A drain runs the clock out, so a timer that sets itself again would never end. */
    bool drops_clock_timers = stage->team->options->drain && stage->input_ended;
    arena memory = {0};
    timers = script_stage_adopt_timers(stage->team, stage->running, timers, &memory);
    store_reader *stored = enter_state(stage);
    ebb_status status =
        keyed_transaction_commit(self->transaction, stored, timers, drops_clock_timers, error);
    self->transaction = NULL;
    leave_state(stage, stored);
    arena_release(&memory);
    return status;
}

/* ---- Starting ---- */

ebb_status bundle_take_block(bundle *self, queue_block *block, ebb_error *error)
{
    bundle_own_block(self, block);
    self->grace = MAX(self->grace, block->grace);
    self->stalls = block->stalls;
    return element_queue_take(&self->stage->queue, block, self->stage->state, &self->input, error);
}

ebb_status bundle_take_due(bundle *self, ebb_time watermark, ebb_time now, bool *found, ebb_error *error)
{
    due_work work = {.watermark = watermark,
                     .now = now,
                     .count_max = TIMERS_MAX,
                     .timers = self->timers,
                     .elements = &self->input};
    store_reader *stored = enter_state(self->stage);
    self->transaction = keyed_transaction_begin(self->stage->keyed, self->lane->owned);
    ebb_status status = keyed_transaction_take_due(self->transaction, stored, &work, error);
    leave_state(self->stage, stored);
    *found = work.count > 0;
    return status == EBB_OK && !*found ? commit_state(self, NULL, error) : status;
}

static ebb_status find_elements(bundle *self, ebb_error *error)
{
    wire_reader in = {.rest = buffer_slice(&self->input)};
    size_t count = 0;
    while (in.rest.size) {
        beam_element_take(coder_of(self), &in);
        memory_reserve(self->ends, self->end_capacity, count + 1);
        self->ends[count++] = self->input.size - in.rest.size;
    }
    self->first_returned = self->request.element_count = count;
    return in.failed ? ebb_fail(error, EBB_IO, "an element of its input does not match its coder") : EBB_OK;
}

ebb_status bundle_start(bundle *self, ebb_error *error)
{
    portable_stage *stage = self->stage;
    self->request = (bundle_request){.lane = (uint32_t)(self->lane - stage->lanes),
                                     .elements = buffer_slice(&self->input),
                                     .timers = self->timer_slices,
                                     .draining = spec_of(self)->splittable && stage->team->options->drain,
                                     .state_version = self->lane->state_version,
                                     .side_versions = self->side_versions,
                                     .serve_state = serve_state,
                                     .context = self};
    TRY(find_elements(self, error));
    self->request.element_ends = self->ends;
    for (uint32_t i = 0; i < spec_of(self)->timer_family_count; i++)
        self->timer_slices[i] = buffer_slice(&self->timers[i]);
    side_gate_versions(&stage->gate, self->side_versions);
    if (stage->keyed) {
        pthread_mutex_lock(&stage->lock);
        if (!self->transaction)
            self->transaction = keyed_transaction_begin(stage->keyed, self->lane->owned);
        keyed_transaction_note_elements(self->transaction, self->request.elements);
        pthread_mutex_unlock(&stage->lock);
    }
    self->began_at = 0;
    self->split_open = self->cut_off = false;
    self->report.news = BUNDLE_STARTING;
    self->handle = spec_of(self)->ops->start(stage->executor, &self->request);
    return EBB_OK;
}

/* ---- Tending ---- */

ebb_time bundle_next_tending(const bundle *self)
{
    return self->handle ? bundle_splitting_next_due(self) : self->lane->rests_until;
}

static ebb_status note_failure(bundle *self, ebb_error *error)
{
    stage_lane *lane = self->lane;
    bundle_news news = self->report.news;
    lane->failures += news == BUNDLE_FAILED;
    lane->losses += news == BUNDLE_LOST;
    *error = self->report.failure;
    if (news == BUNDLE_BROKEN || lane->failures == FAILURES_MAX)
        return error_status(error);
    if (lane->losses == LOSSES_MAX)
        return ebb_context(error, "gave up after %d attempts", LOSSES_MAX);

    if (news == BUNDLE_LOST || lane->failures == 1)
        log_warning("%s; running its bundle again", error->message);
    self->stage->crossing.retries++;
    /* Timers are tried again next: elements that succeeded in between would reset the count for ever. */
    lane->ran_timers = false;
    lane->state_version = side_gate_fresh_version();
    lane->rests_until = host_steady_time() + (RETRY_DELAY << (lane->failures + lane->losses - 1));
    abandon(self);
    if (self->block_count == 0)
        bundle_destroy(self);
    return EBB_OK;
}

static ebb_status retry(bundle *self, ebb_error *error)
{
    portable_stage *stage = self->stage;
    self->input.size = 0;
    for (size_t i = 0; i < self->block_count; i++)
        TRY(element_queue_take(&stage->queue, self->blocks[i], stage->state, &self->input, error));
    return bundle_start(self, error);
}

ebb_status bundle_tend(bundle *self, ebb_error *error)
{
    if (!self->handle)
        return host_steady_time() >= self->lane->rests_until ? retry(self, error) : EBB_OK;
    while (self->report.news != BUNDLE_SUCCEEDED) {
        spec_of(self)->ops->poll(self->handle, &self->report);
        bundle_news news = self->report.news;
        if (news != BUNDLE_STARTING && !self->began_at)
            self->began_at = host_steady_time();
        self->took = host_steady_time() - self->began_at;
        if (news > BUNDLE_SUCCEEDED)
            return note_failure(self, error);
        if ((news == BUNDLE_SPLIT || news == BUNDLE_NOT_SPLIT) &&
            bundle_splitting_take_answer(self, error) != EBB_OK)
            return step_context(self->stage->running, error);
        if (news <= BUNDLE_RUNNING)
            break;
    }
    bundle_splitting_ask_if_due(self);
    return EBB_OK;
}

/* ---- Applying ---- */

static void count_crossing(const bundle *self)
{
    engine_crossing *crossing = &self->stage->crossing;
    crossing->bundles++;
    crossing->records_in += self->first_returned;
    crossing->bytes_in += self->input.size;
    for (uint32_t i = 0; i < spec_of(self)->timer_family_count; i++)
        crossing->bytes_in += self->timers[i].size;
    for (uint32_t i = 0; i < self->stage->running->output_count; i++)
        crossing->bytes_out += self->report.result.outputs[i].size;
    crossing->harness_time += self->took;
    crossing->user_time += MIN(self->report.result.user_time, self->took);
}

ebb_status bundle_apply(bundle *self, ebb_error *error)
{
    portable_stage *stage = self->stage;
    const bundle_result *result = &self->report.result;
    uint64_t records_before = stage->crossing.records_out;
    for (uint32_t i = 0; i < stage->running->output_count; i++) {
        TRY(worker_push_elements(&stage->team->workers[0], stage->running->outputs[i], result->outputs[i],
                                 &stage->crossing.records_out, error));
    }
    if (self->transaction && commit_state(self, result->timers, error) != EBB_OK)
        return step_context(stage->running, error);
    bundle_splitting_leave_queue(self, stage->crossing.records_out > records_before);

    if (step_runs_in_sdk(stage->running))
        count_crossing(self);
    self->lane->failures = self->lane->losses = 0;
    self->lane->hold_is_stale = stage->keyed;
    self->applied_in = stage->team->epochs_ended + 1;
    leave_lane(self);
    return EBB_OK;
}
