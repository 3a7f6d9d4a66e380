/* bundle_splitting.h: when a bundle is split, and how the work that it hands back is queued.
 *
 * A bundle is split to share it with an idle worker, or cut off so that what it has done can be committed.
 *
 *  1. What is cut off an unbounded restriction waits for the bundle to succeed. So a partition has one reader
 *     at a time, and whether that reader gave anything is known: a harness sends little output before then.
 *  2. Work that was cut off before it began gets longer the next time, or a slow start would never end. */
#pragma once

#include "engine/bundle.h"

void bundle_splitting_ask_if_due(bundle *self);

/* By the steady clock, with the workers as busy as they are now. */
ebb_time bundle_splitting_next_due(const bundle *self);

/* For a report of BUNDLE_SPLIT or BUNDLE_NOT_SPLIT. */
ebb_status bundle_splitting_take_answer(bundle *self, ebb_error *error);

/* For one that has succeeded: replaces its blocks with the work that it has left. */
void bundle_splitting_leave_queue(bundle *self, bool gave_output);
