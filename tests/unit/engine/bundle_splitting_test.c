/* When the engine must come back to a bundle of a bounded job, in order to share it. */
#include "engine/bundle_splitting.h"

#include "support/expect.h"

#define BEGAN_AT EBB_SECOND

typedef struct situation {
    uint32_t busy_workers; /* Of two. */
    size_t elements, queued_size;
    bool splittable;
} situation;

static ebb_time age_when_due(situation given)
{
    engine_options options = {.workers = 2};
    crew team = {.options = &options, .bundles_running = given.busy_workers};
    step running = {.portable.splittable = given.splittable};
    portable_stage stage = {.team = &team, .running = &running, .survey.runnable_size = given.queued_size};
    bundle work = {.stage = &stage, .handle = &work, .began_at = BEGAN_AT, .first_returned = given.elements};
    return bundle_splitting_next_due(&work) - BEGAN_AT;
}

static void test_an_idle_worker_does_not_wait_for_other_news_to_get_a_share(TEST_STATE)
{
    EXPECT_EQ(age_when_due((situation){1, .elements = 1, .splittable = true}), 200 * EBB_MILLISECOND,
              "one restriction");
    EXPECT_EQ(age_when_due((situation){1, .elements = 9}), 200 * EBB_MILLISECOND, "plain elements");
}

static void test_the_engine_is_not_woken_for_a_share_that_cannot_be_given(TEST_STATE)
{
    EXPECT(age_when_due((situation){2, .elements = 9, .splittable = true}) > EBB_DAY, "no worker is idle");
    EXPECT(age_when_due((situation){1, .elements = 9, .queued_size = 1}) > EBB_DAY, "other work is queued");
    EXPECT(age_when_due((situation){1, .elements = 1}) > EBB_DAY, "a lone element is not divisible");
}

TEST_MAIN(cmocka_unit_test(test_an_idle_worker_does_not_wait_for_other_news_to_get_a_share),
          cmocka_unit_test(test_the_engine_is_not_woken_for_a_share_that_cannot_be_given))
