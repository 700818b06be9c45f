"""When a view's old rows are given up."""

from streamcot.learning.commands import EARLIEST
from streamcot.repair.remapping import plan_remap
from tests.monitoring.world import WARM, warmed


def test_old_rows_that_no_map_fits_are_dropped_only_once_the_view_is_at_rest():
    world = warmed("array", "object", "text")
    world.repair = False
    learner = world.play(512, text=lambda text: text[::-1]).state.learner.summary()
    moving, resting = (
        plan_remap(learner, "text:text", WARM, WARM, harmed=True, at_rest=at_rest, keep_old_form=False)
        for at_rest in (False, True)
    )
    assert moving == [] and resting[0].positions == range(EARLIEST, WARM)
