"""Picks the size, and the views, at which a frozen network looks at the images."""

import time
from pathlib import Path

import numpy as np

from estimators.planning.frames import own_side
from estimators.planning.new_run import NewRun
from estimators.planning.pace import SHARE_TO_USE, inference_pace
from estimators.planning.trials import Outcome, try_frozen
from estimators.planning.workspace import Workspace
from estimators.run.plan import Plan
from estimators.run.settings import Settings
from estimators.training.start import first_weights
from input_fns.data import Part

LARGER_SIDES = (224, 320)
SIDES_TO_SAVE_TIME = (192, 160, 96, 64, 32)
MAX_ENLARGEMENT = 1.2  # beyond this, a larger size has nothing more to show
MAX_TO_DECODE_AGAIN = 20_000
IMAGES_TO_PROBE, CLEAR_GAIN = 400, 0.95  # the larger size's loss, as a share of the smaller's
LOADS_TO_TRY, LOADS_TO_FINISH = 2, 3  # what is not spent on images, in loadings of the network


class FrozenLadder:
    def __init__(self, new: NewRun, model: str, folder: Path | None, workspace: Workspace) -> None:
        self._new, self._model, self._folder, self._workspace = new, model, folder, workspace
        began = time.monotonic()
        self._first = new.plan(model, folder, recipe_name="fast")
        self._decoding = time.monotonic() - began
        settings = self._first.run.settings
        self._first_side = round((settings.frame.height * settings.frame.width) ** 0.5)

    def first_rung(self) -> Outcome:
        """At the network's usual size, or at the largest that a time limit leaves room for."""
        plan, left = self._first, self._workspace.seconds_left
        if self._workspace.limited and self._new.size_is_open:
            sides = [self._first_side, *(s for s in SIDES_TO_SAVE_TIME if s < self._first_side)]
            costs = {side: self._seconds_for(side) for side in sides}
            fitting = [side for side in sides if costs[side] <= SHARE_TO_USE * left("first rung")]
            side = fitting[0] if fitting else min(sides, key=costs.__getitem__)
            plan = plan if side == self._first_side else self._plan(side)
        return try_frozen(plan)

    def probe_larger(self, best: Outcome) -> Outcome:
        """Tries the next size on some of the images, and on all only if that gains clearly."""
        if not (sides := self._larger_sides()[:1]):
            return best
        larger = self._plan(sides[0])
        if larger.run.settings.train_examples > 1.5 * IMAGES_TO_PROBE:
            small, large = (try_frozen(plan, IMAGES_TO_PROBE) for plan in (best.plan, larger))
            if large.loss > CLEAR_GAIN * small.loss:
                return best
        return _better(try_frozen(larger), best)

    def climb(self, best: Outcome) -> Outcome:
        """Goes to larger sizes for as long as they gain, and then tries more views."""
        side = None
        for wanted in self._larger_sides():
            least = side or self._first_side
            options = [wanted, *(s for s in SIDES_TO_SAVE_TIME if least < s < wanted)]
            if not (fitting := [s for s in options if self._fits(s, views=1)]):
                break
            if not (outcome := try_frozen(self._plan(fitting[0]))).beats(best):
                break
            best, side = outcome, fitting[0]

        settings = best.plan.run.settings
        if self._fits(side or self._first_side, views=2):
            plan = self._plan(side, "best")
            views = plan.run.settings.recipe.views
            if views > settings.recipe.views and self._fits(side or self._first_side, views):
                best = _better(try_frozen(plan), best)
        return best

    def seconds_to_finish(self, plan: Plan) -> float:
        """For a plan whose head has been fitted."""
        load, _, scoring = self._pace()
        pixels = _pixels(plan.run.settings) * self._count(Part.TEST)
        return LOADS_TO_FINISH * load + scoring * pixels

    def _plan(self, side: int | None, recipe_name: str = "fast") -> Plan:
        return self._new.plan(self._model, self._folder, side, recipe_name)

    def _larger_sides(self) -> list[int]:
        if not self._new.survey or not self._new.size_is_open:
            return []
        if self._new.survey.count > MAX_TO_DECODE_AGAIN:
            return []
        largest = round(MAX_ENLARGEMENT * own_side(self._new.survey))
        sides = sorted({min(side, largest // 32 * 32) for side in LARGER_SIDES})
        return [side for side in sides if side > 1.1 * self._first_side]

    def _fits(self, side: int, views: int) -> bool:
        if not self._workspace.limited:
            return True
        left = self._workspace.seconds_left(f"{side} pixels in {views} views")
        return self._seconds_for(side, views) <= SHARE_TO_USE * left

    def _seconds_for(self, side: int, views: int = 1) -> float:
        """To try it, and to finish with it if it wins."""
        load, embedding, scoring = self._pace()
        tried = self._count(Part.TRAIN) + self._count(Part.VAL)
        seconds = side * side * views * (tried * embedding + self._count(Part.TEST) * scoring)
        if side != self._first_side:
            seconds += self._workspace.remember("decoding", lambda: self._decoding)
        return seconds + (LOADS_TO_TRY + LOADS_TO_FINISH) * load

    def _count(self, part: Part) -> int:
        return int(np.sum(self._first.dataset.parts == part))

    def _pace(self) -> list[float]:
        """Seconds to load the network, and for a pixel in training's and scoring's precision."""

        def measure() -> list[float]:
            settings, began = self._first.run.settings, time.monotonic()
            weights, images = first_weights(settings), self._first.dataset.part(Part.TRAIN)
            reading = time.monotonic() - began
            paces = {
                precision: inference_pace(settings, weights, images, precision, "embedding")
                for precision in {settings.precision, "float32"}
            }
            (load, embedding), (_, scoring) = paces[settings.precision], paces["float32"]
            return [reading + load, embedding / _pixels(settings), scoring / _pixels(settings)]

        pace: list[float] = self._workspace.remember("frozen pace", measure)
        return pace


def _pixels(settings: Settings) -> int:
    return settings.frame.height * settings.frame.width * settings.recipe.views


def _better(challenger: Outcome, best: Outcome) -> Outcome:
    return challenger if challenger.beats(best) else best
