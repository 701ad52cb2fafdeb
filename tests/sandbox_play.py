"""Plays scenarios with an agent and a user whose every move the test writes down."""

import dataclasses
import functools

from toolformer_jax.sandbox import suite
from toolformer_jax.sandbox.dialogue import agents, users
from toolformer_jax.sandbox.dialogue.episode import Episode
from toolformer_jax.sandbox.dialogue.play import play


@functools.cache
def built_in():
    return suite.load_scenarios()


@functools.cache
def rubric(name):
    return suite.prove(built_in()[name])


def changed(scenario, **fields):
    return dataclasses.replace(scenario, definition=dataclasses.replace(scenario.definition, **fields))


def played(scenario, steps, user=users.BUILT_IN["scripted"].speak):
    """`steps` are written as in a solution, and may use any tool that is not withheld."""
    script = changed(scenario, solution=tuple(steps)).solution
    episode = Episode.begin(scenario, "all_tools")
    [_] = play([episode], agents.each(functools.partial(agents.follow, script)), user)
    return episode.dialogue


def faults(name, *steps):
    """Those that are found with no judge."""
    score = rubric(name).score(played(built_in()[name], steps))
    return score.faults + score.reading.faults
