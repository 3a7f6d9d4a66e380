#include "engine/bundle_splitting.h"

#define OUTPUT_SIZE_MAX    ((size_t)16 << 20) /* A bundle's output is in memory until it ends. */
#define SPLIT_INTERVAL_MIN (200 * EBB_MILLISECOND)
#define SPLIT_INTERVAL_MAX (5 * EBB_SECOND)
#define RESUMABLE_TIME_MAX (10 * EBB_SECOND)      /* What a bounded job with checkpoints may lose. */
#define IDLE_RESUME_DELAY  (10 * EBB_MILLISECOND) /* For a reader that gave nothing and asked for none. */
#define STALLS_WHEN_IDLE   4                      /* A reader with so many is not just slow to start. */
#define DOUBLINGS_MAX      16

/* ---- Asking ---- */

static bool may_split(const bundle *self)
{
    const portable_spec *spec = &self->stage->running->portable;
    return self->handle && self->began_at && !self->split_open && !spec->keyed &&
           self->report.news != BUNDLE_SUCCEEDED && (spec->splittable || self->first_returned > 1);
}

/* How long a bundle may run before it is cut off. A drain truncates residuals anew, so it makes few. */
static ebb_time time_allowed(const bundle *self)
{
    const engine_options *options = self->stage->team->options;
    if (self->request.draining)
        return DURATION_MAX;
    if (self->stage->running->portable.unbounded)
        return options->read_time_max + self->grace;
    if (self->stage->follows_time)
        return MAX(4 * options->read_time_max, EBB_SECOND) + self->grace;
    return options->state ? RESUMABLE_TIME_MAX + self->grace : DURATION_MAX;
}

/* No sooner, since half a restriction must be opened again, and Go may take 500 ms to refuse a split. */
static ebb_time time_until_shared(const bundle *self)
{
    const portable_stage *stage = self->stage;
    bool is_wanted =
        stage->team->bundles_running < stage->team->options->workers && !stage->survey.runnable_size;
    bool may_share = is_wanted && !stage->running->portable.unbounded && !self->request.draining;
    return may_share ? SPLIT_INTERVAL_MIN : DURATION_MAX;
}

ebb_time bundle_splitting_next_due(const bundle *self)
{
    if (!may_split(self))
        return EBB_TIME_MAX;
    return MAX(self->may_split_at, self->began_at + MIN(time_allowed(self), time_until_shared(self)));
}

void bundle_splitting_ask_if_due(bundle *self)
{
    ebb_time now = host_steady_time(), age = now - self->began_at;
    if (!may_split(self) || now < self->may_split_at)
        return;
    self->cut_off = age >= time_allowed(self) || self->report.output_size >= OUTPUT_SIZE_MAX;
    self->split_open = self->cut_off || age >= time_until_shared(self);
    if (self->split_open)
        self->stage->running->portable.ops->split(self->handle, self->cut_off ? 0 : 0.5);
}

/* ---- Handing work back ---- */

/* Removes the bundle's blocks from the queue, and returns their hold. */
static ebb_time drop_blocks(bundle *self)
{
    ebb_time hold = EBB_TIME_MAX;
    for (size_t i = 0; i < self->block_count; i++) {
        hold = MIN(hold, self->blocks[i]->hold);
        self->came_after = MIN(self->came_after, self->blocks[i]->came_after);
        element_queue_remove(&self->stage->queue, self->blocks[i]);
    }
    self->block_count = 0;
    self->stage->touched = true;
    return hold;
}

/* What a bundle has had was ready and stable, and stays so. */
static queue_block *queue_again(bundle *self, slice elements, size_t count, ebb_time hold)
{
    queue_block *block = element_queue_add_block(&self->stage->queue);
    buffer_append_slice(&block->bytes, elements);
    queue_block_grew(block, count, hold);
    block->came_after = self->came_after;
    block->ready = true;
    block->stable_from = 0;
    return block;
}

static void put_off(const bundle *self, queue_block *block, ebb_time delay, bool has_caught_up)
{
    const engine_options *options = self->stage->team->options;
    if (delay > 0)
        block->not_before = MAX(block->not_before, timestamp_add(crew_machine_now(self->stage->team), delay));
    block->parked |= has_caught_up && self->stage->running->portable.unbounded && options->available_now &&
                     !options->drain;
}

static queue_block *queue_residual(bundle *self, const bundle_residual *rest, ebb_time hold)
{
    queue_block *block =
        queue_again(self, rest->element, 1, rest->watermark > EBB_TIME_MIN ? rest->watermark : hold);
    put_off(self, block, rest->delay, rest->delay > 0);
    return block;
}

static slice elements_between(const bundle *self, size_t from, size_t to)
{
    size_t start = from ? self->ends[from - 1] : 0, end = to ? self->ends[to - 1] : 0;
    return (slice){self->request.elements.data + start, end - start};
}

static bool had_not_begun(const bundle *self, const bundle_split *split)
{
    if (split->kept_count > 0 || split->first_returned == 0)
        return split->kept_count == 0;
    return split->residual_count == 1 && slice_equal(split->residuals->element, elements_between(self, 0, 1));
}

static void give_away(bundle *self, const bundle_split *split, queue_block *block)
{
    if (self->stage->running->portable.unbounded) {
        block->taken = true;
        memory_reserve(self->withheld, self->withheld_capacity, self->withheld_count + 1);
        self->withheld[self->withheld_count++] = block;
    } else if (self->cut_off && had_not_begun(self, split)) {
        block->grace = self->took;
    }
}

static ebb_status apply_split(bundle *self, const bundle_split *split, ebb_error *error)
{
    size_t first_returned = MIN(split->first_returned, self->first_returned);
    bool divides = split->primary.size || split->residual_count;
    if (!divides && first_returned == self->first_returned)
        return EBB_OK;
    if (split->kept_count + divides != first_returned)
        return ebb_fail(error, EBB_IO, "its harness split a bundle at elements %zu and %zu of %zu",
                        split->kept_count, split->first_returned, self->first_returned);

    ebb_time hold = drop_blocks(self);
    queue_block *kept =
        queue_again(self, elements_between(self, 0, split->kept_count), split->kept_count, hold);
    buffer_append_slice(&kept->bytes, split->primary);
    kept->size = kept->bytes.size;
    kept->taken = true;
    bundle_own_block(self, kept);
    for (size_t i = 0; i < split->residual_count; i++)
        give_away(self, split, queue_residual(self, &split->residuals[i], hold));
    if (first_returned < self->first_returned)
        give_away(self, split,
                  queue_again(self, elements_between(self, first_returned, self->first_returned),
                              self->first_returned - first_returned, hold));
    self->first_returned = first_returned;
    return EBB_OK;
}

ebb_status bundle_splitting_take_answer(bundle *self, ebb_error *error)
{
    bool refused = self->report.news == BUNDLE_NOT_SPLIT;
    bool backs_off = refused && !self->stage->running->portable.unbounded;
    self->split_open = false;
    self->split_interval =
        MIN(MAX(backs_off ? 2 * self->split_interval : 0, SPLIT_INTERVAL_MIN), SPLIT_INTERVAL_MAX);
    self->may_split_at = host_steady_time() + self->split_interval;
    return refused ? EBB_OK : apply_split(self, &self->report.split, error);
}

/* A reader that is idle looks like one that is slow to start, and its next output must not be long delayed.
 * So only every other bundle has grace, and no more than the one before it took. */
static ebb_time next_grace(const bundle *self, uint32_t stalls)
{
    ebb_time doubled = self->stage->team->options->read_time_max << MIN(stalls, DOUBLINGS_MAX);
    return stalls && !self->grace ? MIN(self->took, doubled) : 0;
}

void bundle_splitting_leave_queue(bundle *self, bool gave_output)
{
    const bundle_result *result = &self->report.result;
    bool is_idle = !gave_output && self->stage->running->output_count;
    ebb_time delay = is_idle ? IDLE_RESUME_DELAY : 0, hold = drop_blocks(self);
    for (size_t i = 0; i < result->residual_count; i++)
        put_off(self, queue_residual(self, &result->residuals[i], hold), delay, is_idle);
    for (size_t i = 0; i < self->withheld_count; i++) {
        queue_block *block = self->withheld[i];
        block->taken = false;
        block->stalls = gave_output ? 0 : self->stalls + 1;
        block->grace = next_grace(self, block->stalls);
        put_off(self, block, delay, is_idle && block->stalls >= STALLS_WHEN_IDLE);
    }
}
