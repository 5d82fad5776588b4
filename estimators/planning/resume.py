"""Squares a new command, today's data and this machine with the run that they continue."""

from dataclasses import asdict, replace

from estimators import machine
from estimators.console import UserError, say
from estimators.planning.overrides import RECIPE_OPTIONS, override, with_hardware
from estimators.run.data import DataChanged, find_recorded
from estimators.run.directory import Run
from estimators.run.plan import Plan
from estimators.run.settings import Settings
from estimators.training.tf_config import Job
from flags import Options
from input_fns import OWN_IMAGES

MAY_CHANGE = ("data_dir", "patience", "checkpoint_steps", "min_recall")  # no step depends on these


def plan(run: Run, options: Options, job: Job) -> Plan:
    resumed = Run(run.folder, _reconcile(run, options))
    recorded = find_recorded(resumed)
    if not resumed.is_finished():
        if not recorded.can_train():
            raise DataChanged(
                f"{run.folder} cannot go on, as images that it trains or validates on differ. "
                "Restore them, or start a new run with the command above."
            )
        resumed = Run(run.folder, _on_this_machine(resumed, run.settings, job))
    return Plan(resumed, recorded.record, recorded.now.dataset, saved=run.settings)


def conflicts(saved: Settings, options: Options) -> list[str]:
    """The options that would make it another run."""
    fixed = {name: getattr(saved, name) for name in ("model", "dataset", "seed", "warm_start_from")}
    fixed |= {name: getattr(saved.recipe, name) for name in RECIPE_OPTIONS}
    fixed["recipe"] = saved.flags.get("recipe", saved.recipe_name)
    fixed["image_size"] = max(saved.frame.shape[:2]) if saved.dataset == OWN_IMAGES else None
    fixed["time_limit"] = saved.flags.get("time_limit")
    fixed["balance"] = bool(saved.objective.shares)
    fixed["group_by"], fixed["folds"] = saved.group_by, saved.folds
    fixed["label_column"], fixed["multi_label"] = saved.label_column, saved.objective.multi_label
    if options.get("precision") != "auto" and not _leaves_bfloat16(saved, options):
        fixed["precision"] = saved.precision
    found = [
        f"--{name} is {options[name]}, but was {'not set' if value is None else value}"
        for name, value in fixed.items()
        if options.get(name) not in (None, value)
    ]
    steps = saved.recipe.steps if found else override(saved, options).recipe.steps
    # The score of the folds is that of one length.
    if steps < saved.recipe.steps or (saved.folds and steps > saved.recipe.steps):
        found.append(f"the length is {steps:,} steps, but was {saved.recipe.steps:,}")
    return found


def refuse_conflicts(run: Run, options: Options) -> None:
    given = {name: value for name, value in options.items() if value is not None}
    if found := conflicts(run.settings, given):
        raise UserError(
            f"{run.folder} holds a run with other settings: {'; '.join(found)}. "
            "Leave that out to resume it, or choose another --model_dir for a new run."
        )


def _leaves_bfloat16(saved: Settings, options: Options) -> bool:
    """The run has moved to a processor that lacks bfloat16, or that only emulates it, slowly."""
    if saved.precision != "bfloat16" or machine.has_native_bfloat16():
        return False
    insists = options.get("precision", saved.flags.get("precision")) == "bfloat16"
    return not (insists and machine.can_compute_bfloat16())


def _reconcile(run: Run, options: Options) -> Settings:
    """The saved settings, with the changes that a run allows. Each change is announced."""
    refuse_conflicts(run, options)
    saved = run.settings
    changes = {n: options[n] for n in MAY_CHANGE if options.get(n) not in (None, getattr(saved, n))}
    machine.choose_precision("bfloat16" if options.get("precision") == "bfloat16" else "float32")
    if _leaves_bfloat16(saved, options):
        changes["precision"] = "float32"
    for name, value in changes.items():
        say(f"Changing --{name} from {getattr(saved, name) or 'its default'} to {value}.")
    settings = override(replace(saved, **changes), options)
    settings.wanted_recall()  # to refuse an unknown class at once
    if settings.folds and settings.patience:
        raise UserError("With --folds no images are left to stop early by. Leave out --patience.")
    if settings.recipe.steps > saved.recipe.steps:
        effect = {
            "constant": "The learning rate stays constant.",
            "linear": "The schedule stretches to the new end: the learning rate goes back up to "
            "where a run of that length would have it, then falls to zero.",
        }[settings.recipe.schedule]
        say(f"Extending the run from {saved.recipe.steps:,} to {settings.recipe.steps:,} steps.")
        say(effect)
    return settings


def _on_this_machine(run: Run, saved: Settings, job: Job) -> Settings:
    """The settings with today's hardware. It says if that will round differently."""
    settings, before = with_hardware(run.settings, job), saved.hardware
    now = settings.hardware
    assert now
    if not run.has_progress():
        return settings
    if before and before.replicas == now.replicas and before.device == now.device:
        now = replace(now, towers=before.towers)  # each has a batch norm of its own

    reasons = []
    if settings.precision != saved.precision:
        reasons.append(f"precision {settings.precision}, not {saved.precision}")
    for name, value in asdict(before).items() if before else []:
        if getattr(now, name) != value:
            reasons.append(f"{name} {getattr(now, name)}, not {value}")
    if now.device == "GPU":
        reasons.append("a GPU adds up in no fixed order")
    if reasons:
        say(
            f"This resume may not be exact ({'; '.join(reasons)}): the weights can differ by "
            "rounding from those of an uninterrupted run."
        )
    return replace(settings, hardware=now)
