"""Puts a score into words, with as many digits as it deserves and with what limits it."""

from typing import Any

from model_fns.parts.metrics import wilson

Summary = dict[str, Any]
UNEVEN = 1.5  # the largest class among the scored images, over the smallest
MAX_NAMED = 10


def percent(share: float, interval: list[float]) -> str:
    width = interval[1] - interval[0]
    digits = 0 if width > 0.03 else 1 if width > 0.002 else 2
    while share < 1 and round(100 * share, digits) == 100:  # that would claim no mistakes
        digits += 1
    return f"{share:.{digits}%}"


def with_interval(share: float, interval: list[float]) -> str:
    low, high = (percent(end, interval) for end in interval)
    return f"{percent(share, interval)} (95% interval {low} to {high})"


def share_of(share: float | None, count: int) -> str:
    return "-" if share is None else percent(share, wilson(share, count))


def is_uneven(summary: Summary) -> bool:
    counts = [row["examples"] for row in summary["classes"] if row["examples"]]
    return bool(counts and max(counts) >= UNEVEN * min(counts))


def headline(summary: Summary) -> str:
    left_out = [f"{summary[key]:,} {key}" for key in ("seen", "unreadable") if summary[key]]
    about = "; ".join([f"{summary['examples']:,} images", *left_out, summary["checkpoint"]])
    if summary["accuracy"] is None:
        return f"no honest score ({about})"
    several = "mean_average_precision" in summary
    name = "exact matches" if several else "accuracy"
    figures = [f"{name} {with_interval(summary['accuracy'], summary['interval'])}"]
    if "top_5_accuracy" in summary:
        figures.append(f"top-5 {share_of(summary['top_5_accuracy'], summary['examples'])}")
    split = "" if summary["split"] == "all" else f"{summary['split']} "
    lines = [f"{split}{', '.join(figures)}, loss {summary['loss']:.2g} ({about})"]
    tested = [row for row in summary["classes"] if row["examples"]]
    weakest = min(tested, key=lambda row: row["recall"])
    lowest = (
        f"the lowest recall is {share_of(weakest['recall'], weakest['examples'])}, for "
        f"'{weakest['name']}' ({weakest['examples']:,} tested)"
    )
    if several:
        lines.append(
            f"macro F1 {summary['macro_f1']:.2f}; mean average precision "
            f"{summary['mean_average_precision']:.2f}; {lowest}"
        )
    elif is_uneven(summary):
        balanced = with_interval(summary["balanced_accuracy"], summary["balanced_interval"])
        lines.append(
            f"balanced accuracy {balanced}; always answering the commonest class gets "
            f"{percent(summary['baseline'], summary['interval'])}; {lowest}"
        )
    return "\n".join(lines)


def caveats(summary: Summary) -> list[str]:
    if not summary["examples"]:
        return [
            "There is no honest score: no test image remains that the weights have not seen. "
            "Score new images with evaluate --data_dir."
        ]
    rows, lines = summary["classes"], []
    untested = [row["name"] for row in rows if not row["examples"]]
    unpredicted = [row["name"] for row in rows if row["examples"] and row["precision"] is None]
    for what, names in (("Never tested", untested), ("Never predicted", unpredicted)):
        if names:
            more = f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
            lines.append(f"{what}: {', '.join(names[:MAX_NAMED])}{more}.")
    return lines
