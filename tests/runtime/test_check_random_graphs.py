"""Ties, cancellation, empty tensors, NaN and control flow must not make `check` blame the engine."""

import pytest
from random_graphs import random_graph

from tenspeed import diagnose


def false_alarms(seeds):
    alarms = []
    for seed in seeds:
        g = random_graph(seed)
        result = diagnose.check(
            g.model.SerializeToString(), g.feeds[seed % len(g.feeds)], providers=["CPUExecutionProvider"]
        )
        alarms += [f"{seed}: {each['message']}" for each in result.findings if each["level"]]
    return alarms


def test_check_raises_no_false_alarm_on_random_graphs():
    assert false_alarms(range(150)) == []


@pytest.mark.slow
def test_check_raises_no_false_alarm_on_many_more():
    assert false_alarms(range(150, 3000)) == []
