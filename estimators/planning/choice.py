"""Chooses what the flags leave open: the model, its size, and under a time limit its length.

For the user's images, without --model:

1. Very many small images, or drawings, go to `fastnet`. Fewer drawings try it first.
2. The strong network is tried frozen, which takes one pass over the images.
3. If that leaves much to gain, it is tried at a larger size. Then the networks that learn all their
   features get a short trial each, and a full one if that shows promise.

--recipe=best asks for less error before it stops, and trains for longer. --time_limit does the
same, but leaves out whatever would not fit. Otherwise the clock has no say.
"""

from dataclasses import replace
from pathlib import Path

from estimators.console import say
from estimators.planning.frames import own_side
from estimators.planning.frozen_ladder import FrozenLadder
from estimators.planning.new_run import NewRun, parent_of
from estimators.planning.pace import pace_of, seconds_for, steps_within
from estimators.planning.trials import Outcome, try_training
from estimators.planning.workspace import Workspace
from estimators.run.directory import Run
from estimators.run.plan import Plan
from estimators.training.control import Diverged
from flags import Options
from input_fns import OWN_IMAGES
from input_fns.pixels.survey import Survey
from model_fns.architecture import load_architecture
from model_fns.pretrained import NotDownloaded

STRONG, SMALL, FROM_SCRATCH = "convnext", "mobilenet", "fastnet"
MANY_IMAGES, SMALL_SIDE = 20_000, 64
ERROR_WORTH_A_TRIAL = {"fast": 0.10, "best": 0.03}
ERROR_WORTH_A_DOWNLOAD = 0.03  # for drawings, which `fastnet` usually wins
SHORT_TRIAL = 0.2  # of the fast recipe's steps
PROMISING = 1.5  # a short trial's error, as a multiple of the best so far
MAX_STRETCH = {"fast": 4, "best": 2}  # of a recipe, under a time limit; more would add nothing
MIN_SECONDS_FOR_A_TRIAL = 15


def named_model(options: Options) -> str | None:
    """The model that the flags settle, or None if the data has to."""
    if "model" in options:
        return str(options["model"])
    if parent := parent_of(options):
        return parent.settings.model
    if options.get("dataset") != OWN_IMAGES:
        return FROM_SCRATCH
    if "warm_start_from" in options or options.get("recipe") == "scratch":
        return "resnet18"
    return None


def choose(
    new: NewRun, folder: Path | None, workspace: Workspace, model: str | None = None
) -> Plan:
    model = model or named_model(new.options)
    if not model and new.survey and _can_learn_from_scratch(new.survey):
        say(f"Chose --model={FROM_SCRATCH}: these images are enough to learn from scratch.")
        model = FROM_SCRATCH
    if model and not load_architecture(model).is_frozen_by_default:
        plan = _fitted_to_the_limit(new, model, folder, workspace)
    else:
        best = _Contest(new, folder, workspace).winner(model)
        say(f"Chose {best.name}.")
        plan = best.plan
    return replace(new.with_folds(plan), workspace=workspace.folder)


def _can_learn_from_scratch(survey: Survey) -> bool:
    return survey.count >= MANY_IMAGES and (survey.drawings or own_side(survey) <= SMALL_SIDE)


def _fitted_to_the_limit(
    new: NewRun, model: str, folder: Path | None, workspace: Workspace
) -> Plan:
    """The `best` recipe if half of it fits and none was named, and else the usual one."""
    plan = new.plan(model, folder)
    if not workspace.limited:
        return plan

    def most_steps(plan: Plan) -> int:
        settings, pace = plan.run.settings, pace_of(plan, workspace)
        most = settings.recipe.steps * MAX_STRETCH.get(settings.recipe_name, 1)
        return steps_within(plan, pace, workspace.seconds_left(settings.recipe_name), most)

    steps = most_steps(plan)
    has_time_to_spare = steps > 2 * plan.run.settings.recipe.steps
    if (
        has_time_to_spare
        and "recipe" not in new.options
        and "best" in load_architecture(model).recipes
    ):
        better = new.plan(model, folder, recipe_name="best")
        if 2 * (fitting := most_steps(better)) >= better.run.settings.recipe.steps:
            plan, steps = better, fitting
        else:  # finding that out took some of the time
            left = workspace.seconds_left("after best")
            steps = steps_within(plan, pace_of(plan, workspace), left, steps)
    if not steps:
        steps = min(plan.run.settings.recipe.steps, 20)
        needed = seconds_for(plan, pace_of(plan, workspace), steps)
        say(f"No run fits in --time_limit. The shortest takes {needed:.0f} s more.")
    return replace(plan, run=Run(plan.run.folder, plan.run.settings.with_recipe(steps=steps)))


class _Contest:
    def __init__(self, new: NewRun, folder: Path | None, workspace: Workspace) -> None:
        self._new, self._folder, self._workspace = new, folder, workspace
        self._effort = new.options.get("recipe", "best" if workspace.limited else "fast")
        self._ladder: FrozenLadder | None = None

    def winner(self, model: str | None) -> Outcome:
        """With a `model`, only its size is open."""
        new, best = self._new, None
        new.require_recipe(model or STRONG, self._effort if "recipe" in new.options else "fast")
        challengers = [] if model else [FROM_SCRATCH, SMALL]
        if challengers and new.survey and new.survey.drawings:
            plan = _fitted_to_the_limit(new, challengers.pop(0), self._folder, self._workspace)
            best = try_training(plan, plan.run.settings.recipe.steps, self._workspace)
            if best.error <= ERROR_WORTH_A_DOWNLOAD or not self._has_time("for a download"):
                return best
        try:
            frozen = self._best_frozen(model or STRONG)
            best = best if best and not frozen.beats(best) else frozen
            for challenger in challengers:
                if best.error > ERROR_WORTH_A_TRIAL[self._effort] and self._has_time(challenger):
                    # The strong network is the best judge of whether mirroring is safe.
                    new.orient(frozen.plan.run.settings, frozen.plan.dataset)
                    best = self._unless_it_diverges(best, challenger)
        except NotDownloaded as error:
            if not best:
                raise
            say(f"{error} Going on without that trial.")
        return best

    def _best_frozen(self, model: str) -> Outcome:
        ladder = self._ladder = FrozenLadder(self._new, model, self._folder, self._workspace)
        best = ladder.first_rung()
        if self._effort == "best" and "best" in load_architecture(model).recipes:
            return ladder.climb(best)
        if best.error > ERROR_WORTH_A_TRIAL["fast"] and not self._workspace.limited:
            return ladder.probe_larger(best)
        return best

    def _unless_it_diverges(self, best: Outcome, model: str) -> Outcome:
        try:
            return self._challenge(best, model)
        except Diverged:  # a --learning_rate that suits one network need not suit another
            say(f"Tried {model}: it diverged.")
            return best

    def _challenge(self, best: Outcome, model: str) -> Outcome:
        usual = self._new.plan(model, self._folder, recipe_name="fast")
        short = max(1, round(SHORT_TRIAL * usual.run.settings.recipe.steps))
        if self._affordable(usual, 3 * short, best) < 3 * short:
            return best
        outcome = try_training(usual, short, self._workspace)
        # Where the best is mostly wrong too, even a guess would pass the first test.
        if outcome.error < PROMISING * best.error and outcome.merit > best.merit / 2:
            plan = self._new.plan(model, self._folder, recipe_name=self._effort)
            steps = self._affordable(plan, plan.run.settings.recipe.steps, best)
            outcome = try_training(plan, steps, self._workspace) if steps > short else outcome
        return outcome if outcome.beats(best) else best

    def _affordable(self, plan: Plan, steps: int, best: Outcome) -> int:
        """As many of the steps as leave time to finish with `best`, if that stays the best."""
        if not self._workspace.limited:
            return steps
        pace = pace_of(plan, self._workspace)
        left = self._workspace.seconds_left(f"{plan.run.settings.model} for {steps} steps")
        if self._ladder and best.plan.start:
            left -= self._ladder.seconds_to_finish(best.plan)
        return steps_within(plan, pace, left, steps)

    def _has_time(self, purpose: str) -> bool:
        return self._workspace.seconds_left(purpose) > MIN_SECONDS_FOR_A_TRIAL
