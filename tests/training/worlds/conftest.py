import functools
import itertools

import numpy as np
import pytest


@pytest.fixture(scope="session")
def drawn():
    """Gives the first world of a kind that has enough scenarios, and those scenarios."""
    pytest.importorskip("sumo", reason="generating worlds needs the sumo extra")
    pytest.importorskip("pyogrio", reason="generating worlds needs the sumo extra")
    from nuplan_mdiff_planner.training.worlds.generate import draw_world
    from nuplan_mdiff_planner.training.worlds.situations import KINDS

    @functools.cache
    def draw(kind, count=3, keeps_left=None, network=None):
        for seed in range(40):
            rng = np.random.default_rng(seed)
            world = draw_world(rng, KINDS[kind], network)
            if world and keeps_left in (None, world.network.layout.keeps_left):
                scenarios = list(itertools.islice(KINDS[kind].driver.scenarios(rng, world), count))
                if len(scenarios) == count:
                    return world, scenarios
        pytest.fail(f"no world of the kind {kind} gave {count} scenarios")

    return draw
