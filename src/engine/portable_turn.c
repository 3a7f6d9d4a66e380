/* portable_turn.c: what a portable stage does in a round: apply, move the watermarks, start bundles. */
#include "engine/bundle.h"

/* A stream's bundles are smaller, since each must end before its output can be committed. */
#define BOUNDED_BUNDLE_SIZE ((size_t)2 << 20)
#define STREAM_BUNDLE_SIZE  ((size_t)512 << 10)
#define QUEUED_BUNDLES      2 /* For each worker, before the stage is congested. */

#define WATERMARK_MAX (EBB_GLOBAL_WINDOW_END - 1)

static size_t bundle_size(const portable_stage *stage)
{
    return stage->follows_time ? STREAM_BUNDLE_SIZE : BOUNDED_BUNDLE_SIZE;
}

bool portable_stage_is_congested(const portable_stage *stage)
{
    return stage->survey.runnable_size + stage->accepted_size >
           QUEUED_BUNDLES * bundle_size(stage) * stage->team->options->workers;
}

ebb_time portable_stage_output_watermark(const portable_stage *stage)
{
    return stage->finished ? EBB_TIME_MAX : stage->output_watermark;
}

/* ---- The queue ---- */

static bool needs_stability(const portable_stage *stage)
{
    return stage->running->portable.stable_input && stage->team->options->state;
}

static bool is_in_line(const queue_block *block)
{
    return !block->dead && !block->taken && !block->parked && block->ready;
}

static bool may_run(const portable_stage *stage, const queue_block *block, ebb_time now)
{
    return is_in_line(block) && block->not_before <= now &&
           (!needs_stability(stage) || block->stable_from <= stage->team->epochs_durable);
}

/* An element that came late holds the watermark only where it found it, or a steady trickle of them would
 * stop time. In a keyed stage so does one that came early, so which timers fire ahead of an element does not
 * depend on how long it was queued. */
static ebb_time hold_of(const portable_stage *stage, const queue_block *block)
{
    if (stage->running->portable.splittable)
        return block->hold;
    return stage->keyed && block->ready ? block->came_after : MAX(block->hold, block->came_after);
}

static void survey_queue(portable_stage *stage)
{
    element_queue_sweep(&stage->queue);
    ebb_time now = crew_machine_now(stage->team);
    queue_survey survey = {.hold = EBB_TIME_MAX, .earliest = EBB_TIME_MAX, .resumes_at = EBB_TIME_MAX};
    for (size_t i = 0; i < stage->queue.count; i++) {
        queue_block *block = stage->queue.blocks[i];
        if (block->dead)
            continue;
        survey.block_count++;
        survey.memory += block->bytes.capacity;
        block->came_after = MIN(block->came_after, stage->upstream_watermark);
        survey.hold = MIN(survey.hold, hold_of(stage, block));
        survey.earliest = MIN(survey.earliest, block->hold);
        if (!is_in_line(block))
            continue;
        if (block->not_before > now)
            survey.resumes_at = MIN(survey.resumes_at, block->not_before);
        else
            survey.runnable_size += block->size + 1; /* What a split kept may be empty. */
        survey.awaits_commit |= needs_stability(stage) && block->stable_from == UINT64_MAX;
    }
    stage->survey = survey;
    stage->accepted_size = 0;
}

/* A time-sorted stage runs its elements as it does timers. */
static ebb_status defer_elements(portable_stage *stage, ebb_error *error)
{
    ebb_time now = crew_machine_now(stage->team);
    for (size_t i = 0; i < stage->queue.count; i++) {
        queue_block *block = stage->queue.blocks[i];
        if (!may_run(stage, block, now))
            continue;
        stage->scratch.size = 0;
        TRY(element_queue_take(&stage->queue, block, stage->state, &stage->scratch, error));
        pthread_mutex_lock(&stage->lock);
        for (wire_reader in = {.rest = buffer_slice(&stage->scratch)}; in.rest.size;)
            keyed_state_defer(stage->keyed, beam_element_take(&stage->keying.coder, &in).whole);
        pthread_mutex_unlock(&stage->lock);
        element_queue_remove(&stage->queue, block);
        stage->touched = true;
    }
    return EBB_OK;
}

/* ---- Timers ---- */

static grouping_status keyed_status(portable_stage *stage, key_groups among)
{
    if (!stage->keyed)
        return (grouping_status){.due_watermark = EBB_TIME_MAX,
                                 .due_clock = EBB_TIME_MAX,
                                 .closing_watermark = EBB_TIME_MIN,
                                 .hold = EBB_TIME_MAX};
    pthread_mutex_lock(&stage->lock);
    grouping_status status = keyed_state_status(stage->keyed, among);
    pthread_mutex_unlock(&stage->lock);
    return status;
}

static ebb_time timer_watermark(const portable_stage *stage)
{
    return stage->input_ended ? EBB_TIME_MAX : stage->watermark;
}

static ebb_time timer_clock(const portable_stage *stage)
{
    return stage->input_ended && stage->team->options->drain ? EBB_TIME_MAX : crew_now(stage->team);
}

static bool has_due(portable_stage *stage, const stage_lane *lane, ebb_time now)
{
    grouping_status status = keyed_status(stage, lane->owned);
    return status.due_watermark <= MIN(timer_watermark(stage), EBB_TIME_MAX - 1) ||
           status.due_clock <= MIN(now, EBB_TIME_MAX - 1);
}

static ebb_status start_timers(portable_stage *stage, stage_lane *lane, ebb_time now, ebb_error *error)
{
    bool due = has_due(stage, lane, now), found = false;
    if (!due && !lane->hold_is_stale)
        return EBB_OK;
    stage->touched |= due;
    bundle *timers = bundle_create(stage, lane);
    TRY(bundle_take_due(timers, timer_watermark(stage), now, &found, error));
    lane->hold_is_stale = found;
    lane->ran_timers |= found;
    if (found)
        return bundle_start(timers, error);
    bundle_destroy(timers);
    return EBB_OK;
}

/* ---- Starting bundles ---- */

static ebb_status start_elements(portable_stage *stage, stage_lane *lane, ebb_error *error)
{
    ebb_time now = crew_machine_now(stage->team);
    size_t size_max = stage->running->portable.unbounded ? 1 : bundle_size(stage);
    bundle *elements = NULL;
    for (size_t i = 0; i < stage->queue.count && (!elements || elements->input.size < size_max); i++) {
        queue_block *block = stage->queue.blocks[i];
        if (!may_run(stage, block, now) || !(lane->owned >> block->key_group & 1))
            continue;
        /* Residuals run apart, or one that was just split off would be joined to another. */
        if (elements && stage->running->portable.splittable)
            break;
        elements = elements ? elements : bundle_create(stage, lane);
        TRY(bundle_take_block(elements, block, error));
    }
    lane->ran_timers &= !elements;
    return elements ? bundle_start(elements, error) : EBB_OK;
}

static bool is_free(const stage_lane *lane)
{
    return !lane->running && (!lane->rests_until || lane->rests_until <= host_steady_time());
}

/* Event timers go first, as the watermark bounds them. Clock timers take turns with elements. */
static ebb_status fill_lane(portable_stage *stage, stage_lane *lane, ebb_error *error)
{
    bool yields = lane->ran_timers;
    if (stage->keyed)
        TRY(start_timers(stage, lane, yields ? EBB_TIME_MIN : timer_clock(stage), error));
    if (!lane->running && !stage->running->portable.time_sorted)
        TRY(start_elements(stage, lane, error));
    return !lane->running && yields ? start_timers(stage, lane, timer_clock(stage), error) : EBB_OK;
}

static ebb_status start_bundles(portable_stage *stage, ebb_error *error)
{
    for (uint32_t i = 0; i < stage->lane_count; i++) {
        stage_lane *lane = &stage->lanes[i];
        if (!is_free(lane))
            continue;
        TRY(fill_lane(stage, lane, error));
        if (!stage->keyed && !lane->running)
            break;
    }
    return EBB_OK;
}

/* ---- A turn ---- */

static uint32_t count_running(const portable_stage *stage)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < stage->lane_count; i++)
        count += stage->lanes[i].running != NULL;
    return count;
}

static void finalize_durable(portable_stage *stage)
{
    size_t kept = 0;
    for (size_t i = 0; i < stage->unfinalized_count; i++) {
        bundle *applied = stage->unfinalized[i];
        if (stage->team->options->state && applied->applied_in > stage->team->epochs_durable) {
            stage->unfinalized[kept++] = applied;
            continue;
        }
        stage->running->portable.ops->finalize(applied->handle);
        bundle_destroy(applied);
    }
    stage->unfinalized_count = kept;
}

ebb_status portable_stage_tend(portable_stage *stage, ebb_error *error)
{
    finalize_durable(stage);
    for (uint32_t i = 0; i < stage->lane_count; i++)
        if (stage->lanes[i].running)
            TRY(bundle_tend(stage->lanes[i].running, error));
    return EBB_OK;
}

static ebb_status apply_bundles(portable_stage *stage, ebb_error *error)
{
    for (uint32_t i = 0; i < stage->lane_count; i++) {
        bundle *done = stage->lanes[i].running;
        if (!done || !done->handle || done->report.news != BUNDLE_SUCCEEDED)
            continue;
        TRY(bundle_apply(done, error));
        if (!done->report.result.wants_finalization) {
            bundle_destroy(done);
            continue;
        }
        memory_reserve(stage->unfinalized, stage->unfinalized_capacity, stage->unfinalized_count + 1);
        stage->unfinalized[stage->unfinalized_count++] = done;
    }
    finalize_durable(stage);
    return EBB_OK;
}

/* A job may go on after a drain, so how far that took time is not remembered. */
static bool time_moves(const portable_stage *stage, ebb_time upstream)
{
    return stage->follows_time && !(upstream == EBB_TIME_MAX && stage->team->options->drain);
}

static ebb_status move_input_watermark(portable_stage *stage, const ebb_time *upstream, ebb_error *error)
{
    for (uint32_t i = 0; i < stage->gate.count; i++)
        stage->gate.sides[i].watermark = upstream[i + 1];
    uint64_t late_before = stage->rows_late;
    TRY(side_gate_release(&stage->gate, &stage->queue, &stage->rows_late, error));
    stage->touched |= stage->rows_late != late_before;
    if (stage->running->portable.time_sorted)
        TRY(defer_elements(stage, error));

    survey_queue(stage);
    stage->input_ended = upstream[0] == EBB_TIME_MAX && stage->survey.block_count == 0;
    if (!time_moves(stage, upstream[0]))
        return EBB_OK;
    stage->upstream_watermark = MAX(stage->upstream_watermark, MIN(upstream[0], WATERMARK_MAX));
    stage->watermark = MAX(stage->watermark, MIN(stage->upstream_watermark, stage->survey.hold));
    return EBB_OK;
}

static void move_output_watermark(portable_stage *stage, ebb_time upstream)
{
    grouping_status timers = keyed_status(stage, UINT64_MAX);
    stage->finished = stage->input_ended && !timers.holds_state && count_running(stage) == 0;
    if (time_moves(stage, upstream))
        stage->output_watermark = MAX(stage->output_watermark, MIN(stage->watermark, timers.hold));
    /* A residual may hold the watermark later than its own window. */
    if (!stage->running->portable.splittable || stage->survey.block_count == 0)
        stage->touched |=
            side_gate_expire(&stage->gate, MIN(stage->output_watermark, stage->survey.earliest));
}

ebb_status portable_stage_run(portable_stage *stage, const ebb_time *upstream, bool held_back,
                              ebb_error *error)
{
    TRY(apply_bundles(stage, error));
    if (move_input_watermark(stage, upstream, error) != EBB_OK ||
        (!held_back && start_bundles(stage, error) != EBB_OK))
        return step_context(stage->running, error);
    survey_queue(stage);
    move_output_watermark(stage, upstream[0]);
    stage->held_back = held_back;
    return EBB_OK;
}

/* ---- Status ---- */

static void add_lane(portable_stage *stage, const stage_lane *lane, portable_status *status)
{
    bool due = !lane->running && stage->keyed && has_due(stage, lane, timer_clock(stage));
    status->working |= lane->running || due;
    status->has_work_now |= due && is_free(lane) && !stage->held_back;
    ebb_time next = lane->running   ? bundle_next_tending(lane->running)
                    : is_free(lane) ? EBB_TIME_MAX
                                    : lane->rests_until;
    if (next < EBB_TIME_MAX)
        status->patience = MIN(status->patience, next - host_steady_time());
}

portable_status portable_stage_status(portable_stage *stage)
{
    const queue_survey *survey = &stage->survey;
    portable_status status = {.state = keyed_status(stage, UINT64_MAX),
                              .working = survey->runnable_size || stage->unfinalized_count,
                              .awaits_commit = survey->awaits_commit,
                              .patience = EBB_DAY};
    for (uint32_t i = 0; i < stage->lane_count; i++)
        add_lane(stage, &stage->lanes[i], &status);
    for (size_t i = 0; i < stage->unfinalized_count; i++)
        status.awaits_commit |= stage->unfinalized[i]->applied_in > stage->team->epochs_ended;

    grouping_status *state = &status.state;
    const engine_options *options = stage->team->options;
    bool leaves_timers = stage->team->planned->streaming && options->available_now && !options->drain;
    status.waiting =
        survey->resumes_at < EBB_TIME_MAX || (stage->input_ended && !stage->finished && !leaves_timers);
    if (stage->team->scripted)
        state->due_clock = EBB_TIME_MAX;
    state->due_clock = MIN(state->due_clock, survey->resumes_at);
    /* What is due already waits for a lane or a later stage, and is woken by that. */
    ebb_time now = crew_machine_now(stage->team);
    if (state->due_clock > now && state->due_clock < EBB_TIME_MAX)
        status.patience = MIN(status.patience, state->due_clock - now);

    state->closing_watermark = MAX(state->closing_watermark, stage->gate.awaited_end);
    state->holds_state |= survey->block_count > 0;
    state->memory += survey->memory;
    pthread_mutex_lock(&stage->lock);
    for (uint32_t i = 0; i < stage->gate.count; i++)
        state->memory += side_input_memory(stage->gate.sides[i].values);
    pthread_mutex_unlock(&stage->lock);
    return status;
}
