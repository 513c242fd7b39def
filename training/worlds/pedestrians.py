"""People around an ego's drive. Vehicles do not react to them, so only those whom nothing hits are kept."""

from __future__ import annotations

import numpy as np
import shapely

from . import curves
from .boxes import EGO_SIZE, Boxes
from .timing import HISTORY_STEPS, STANDSTILL, STEP
from .world import World

_NEAR = 45.0


def draw_pedestrians(rng: np.random.Generator, world: World, ego: Boxes, others: Boxes) -> list[Boxes]:
    if world.network.layout.highway:
        return []
    times = np.arange(len(ego.position)) * STEP
    solid = Boxes.joined([ego, others])
    people = _on_pavements(rng, world, ego, times)
    for person in _on_crosswalks(rng, world, ego, times) + _jaywalkers(rng, ego, times):
        near = solid.only(solid.distance_to(person).min(axis=0) < 8.0)
        if not near.touches(person, margin=0.25).any() and not person.touches(ego, margin=0.9).any():
            people.append(person)
    return people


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
        along = road.stations[near]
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
            path = curves.offset(line[:: rng.choice([-1, 1])], rng.uniform(-1.0, 1.0))
            path += np.array([[-1.5], [2.5]]) * curves.direction(curves.headings(path))
            speed, sets_off = _walking_speed(rng), rng.uniform(-6, 14)
            if in_the_way and number == 0:  # someone who clears the ego's path shortly before it comes
                to_path = shapely.LineString(path).project(shapely.Point(front[apart.argmin()]))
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
