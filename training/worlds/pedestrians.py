"""People around an ego's drive. Vehicles do not react to them, so only those whom nothing hits are kept."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely

from . import curves
from .boxes import EGO_SIZE, Boxes
from .timing import HISTORY_STEPS, STANDSTILL, STEP
from .world import World

_NEAR = 45.0


@dataclass(frozen=True)
class Halt:
    """A vehicle's wait at a crosswalk, in seconds from the start of the log."""

    front: np.ndarray
    start: float
    end: float


def draw_pedestrians(rng: np.random.Generator, world: World, ego: Boxes, others: Boxes) -> list[Boxes]:
    if world.network.layout.highway or ego.speed.max() > 21.0:
        return []
    times = np.arange(len(ego.position)) * STEP
    crossing = _on_crosswalks(rng, world, ego, times) + _jaywalkers(rng, ego, times)
    return _on_pavements(rng, world, ego, times) + _unharmed(crossing, ego, others)


def crossing_before(rng: np.random.Generator, world: World, halt: Halt, ego: Boxes, others: Boxes) -> list[Boxes]:
    """The people for whom a vehicle waits; none unless they are near its front for most of the wait."""
    times = np.arange(len(ego.position)) * STEP
    line = min(world.road_map.crosswalks, key=lambda line: shapely.LineString(line).distance(shapely.Point(halt.front)))
    people = []
    for passing in np.arange(halt.end - 2.0, halt.start - 1.0, -rng.uniform(1.0, 2.0)):
        path = _crosswalk_path(rng, line)
        people.append(_person(rng, path, curves.locate(path, halt.front) + (times - passing) * _walking_speed(rng)))
    people = _unharmed(people, ego, others)
    waiting = (times >= halt.start) & (times <= halt.end - 1.5)
    in_front = [np.linalg.norm(person.position[waiting, 0] - halt.front, axis=1) < 6.0 for person in people]
    return people if np.any(in_front, axis=0).mean() > 0.85 else []


def _unharmed(people: list[Boxes], ego: Boxes, others: Boxes) -> list[Boxes]:
    def is_hit(person: Boxes) -> bool:
        near = others.only(others.distance_to(person).min(axis=0) < 8.0)
        return bool(near.touches(person, margin=0.25).any())

    return [person for person in people if not person.touches(ego, margin=0.9).any() and not is_hit(person)]


def _crosswalk_path(rng: np.random.Generator, line: np.ndarray) -> np.ndarray:
    path = curves.offset(line[:: rng.choice([-1, 1])], rng.uniform(-1.0, 1.0))
    return path + np.array([[-1.5], [2.5]]) * curves.direction(curves.headings(path))


def _person(rng: np.random.Generator, path: np.ndarray, distances: np.ndarray) -> Boxes:
    """Someone who is at the given arc lengths of a path, and stands at its ends before and after."""
    position = curves.points_at(path, distances)[:, None]
    heading = np.interp(distances, curves.stations(path), curves.headings(path))[:, None]
    size = np.array([[rng.uniform(0.5, 0.9), rng.uniform(0.5, 0.85), rng.uniform(1.5, 1.9)]])
    velocity = np.gradient(position, STEP, axis=0)
    return Boxes(np.array(["pedestrian"]), size, position, heading, velocity, np.ones(heading.shape, dtype=bool))


def _walking_speed(rng: np.random.Generator) -> float:
    return rng.uniform(0.9, 1.7) if rng.random() < 0.9 else rng.uniform(2.0, 3.0)


def _on_pavements(rng: np.random.Generator, world: World, ego: Boxes, times: np.ndarray) -> list[Boxes]:
    people = []
    for road in world.network.roads:
        near = np.linalg.norm(road.axis[:, None] - ego.position[::20, 0], axis=-1).min(axis=1) < _NEAR
        along = road.stations[near & (not road.section.is_fast)]
        for start in rng.permutation(along)[: rng.poisson(world.crowding * len(along))]:
            path = road.kerb_line(road.section.shoulder + rng.uniform(0.9, 2.8))
            if rng.random() < 0.5:
                path, start = path[::-1], road.length - start
            person = _person(rng, path, start + times * _walking_speed(rng) * (rng.random() < 0.8))
            if not person.touches(ego, margin=0.4).any():
                people.append(person)
    return people


def _on_crosswalks(rng: np.random.Generator, world: World, ego: Boxes, times: np.ndarray) -> list[Boxes]:
    people = []
    for line in world.road_map.crosswalks:
        front = ego.position[:, 0] + curves.direction(ego.heading[:, 0]) * EGO_SIZE[0] / 2
        apart = shapely.distance(shapely.LineString(line), shapely.points(front))
        if apart.min() > _NEAR:
            continue
        arrival = times[apart.argmin()]
        in_the_way = apart.min() < 5.0 and arrival > HISTORY_STEPS * STEP + 4.0
        for number in range(rng.poisson(0.8 + 50 * world.crowding) + in_the_way):
            path = _crosswalk_path(rng, line)
            speed, sets_off = _walking_speed(rng), rng.uniform(-6, 14)
            if in_the_way and number == 0:  # someone who clears the ego's path shortly before it comes
                to_path = curves.locate(path, front[apart.argmin()])
                sets_off = arrival - rng.uniform(0.5, 2.5) - (to_path + 2.0) / speed
            people.append(_person(rng, path, (times - sets_off) * speed))
    return people


def _jaywalkers(rng: np.random.Generator, ego: Boxes, times: np.ndarray) -> list[Boxes]:
    """People who cross the ego's path shortly before it arrives, or while it stands."""
    # The first seconds are left out: a planner could not be blamed for what happens in them.
    steps = np.arange(HISTORY_STEPS + round(4.0 / STEP), len(times))
    standing = steps[ego.speed[steps, 0] < STANDSTILL]
    people = []
    for _ in range(rng.choice([0, 1, 2, 3], p=[0.5, 0.25, 0.15, 0.1])):
        if len(standing) and rng.random() < 0.7:
            step, lead = standing[-1], rng.uniform(1.0, 3.5)
        else:
            step, lead = rng.choice(steps), rng.uniform(1.8, 4.0)
        heading = ego.heading[step, 0]
        middle = ego.position[step, 0] + (EGO_SIZE[0] / 2 + rng.uniform(1.5, 4.0)) * curves.direction(heading)
        course = curves.direction(heading + rng.choice([-1, 1]) * np.pi / 2 + rng.normal(0, 0.25))
        approach = rng.uniform(5.0, 9.0)
        path = middle + np.array([[-approach], [30.0]]) * course
        people.append(_person(rng, path, approach + (times - times[step] + lead) * _walking_speed(rng)))
    return people
