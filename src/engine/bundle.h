/* bundle.h: one bundle of a portable stage, from its start until its effects are applied.
 *
 *     create, take blocks or timers, start, tend ..., apply, [finalize], destroy
 *
 * Its blocks always say what is left for it to do: a split rewrites them at once. So a retry or a restart
 * repeats no work that was given away. A bundle of timers is not retried; its timers become due again. */
#pragma once

#include "engine/portable_stage.h"

struct bundle {
    portable_stage *stage;
    stage_lane *lane;
    queue_block **blocks;
    size_t block_count, block_capacity;
    keyed_transaction *transaction; /* NULL unless the stage is keyed. */

    buffer input;
    size_t *ends; /* Of each element of the input. */
    size_t end_capacity;
    size_t first_returned; /* Splits have given away the elements from here on. */
    buffer *timers;        /* For each family. */
    slice *timer_slices;
    uint64_t *side_versions;
    bundle_request request;

    void *handle; /* NULL while it waits to be retried. */
    bundle_report report;
    /* By the steady clock. */
    ebb_time began_at; /* When its harness was up; 0 until then. */
    ebb_time took;     /* From then until its latest news. */
    ebb_time may_split_at, split_interval;
    bool split_open, cut_off;
    queue_block **withheld; /* Split off, but not to run until it has succeeded. */
    size_t withheld_count, withheld_capacity;
    ebb_time came_after, grace; /* These three are its blocks'. */
    uint32_t stalls;
    uint64_t applied_in; /* The epoch. */
};

/* Occupies the lane. */
bundle *bundle_create(portable_stage *stage, stage_lane *lane);

/* Frees the lane if it still has it. Blocks that were not applied stay in the queue. */
void bundle_destroy(bundle *self);

static inline void bundle_own_block(bundle *self, queue_block *block)
{
    memory_reserve(self->blocks, self->block_capacity, self->block_count + 1);
    self->blocks[self->block_count++] = block;
}

ebb_status bundle_take_block(bundle *self, queue_block *block, ebb_error *error);

/* Takes the timers of its lane that are due. If `*found` is false, what it erased is already applied. */
ebb_status bundle_take_due(bundle *self, ebb_time watermark, ebb_time now, bool *found, ebb_error *error);

ebb_status bundle_start(bundle *self, ebb_error *error);

/* Reads the news, and splits or retries. May destroy the bundle. */
ebb_status bundle_tend(bundle *self, ebb_error *error);

/* When it next wants tending, by the steady clock. */
ebb_time bundle_next_tending(const bundle *self);

/* For one that has succeeded: sends its output on, commits its state, queues its residuals, and frees its
 * lane. */
ebb_status bundle_apply(bundle *self, ebb_error *error);
