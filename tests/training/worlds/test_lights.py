import numpy as np

from nuplan_mdiff_planner.training.worlds.lights import AMBER, GREEN, RED, UNKNOWN, UNREPORTED, with_gaps


def test_gaps_are_short_and_hide_neither_the_start_nor_the_end_of_green():
    colours = np.repeat([GREEN, AMBER, RED], [100, 60, 190])[:, None]
    lengths, kinds = [], set()
    for seed in range(100):
        reported = with_gaps(np.random.default_rng(seed), colours, 0.05, start=48, likely=colours[:, 0] == RED)[:, 0]
        hidden = reported != colours[:, 0]
        lengths += list(np.diff(np.flatnonzero(np.diff(hidden, prepend=False, append=False)))[::2] * 0.05)
        kinds |= set(reported[hidden])
        assert not hidden[[48, 99, 100]].any()

    assert kinds == {UNKNOWN, UNREPORTED}
    assert len(lengths) > 80 and 0.29 < min(lengths) < max(lengths) < 2.51
