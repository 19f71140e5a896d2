"""The figures as people read them, in the terminal and in the report."""

from dataclasses import dataclass

from oddframe.models.evaluation.measure import Evaluation

# Each figure's title, its format, and what it rests on.
_FIGURES = {
    "frame_auc": (
        "Frame AUC, micro",
        "{:.4f}",
        "{frames:,} frames, {anomalous_frames:,} anomalous",
    ),
    "macro_auc": ("Frame AUC, macro", "{:.4f}", "videos with both classes: {macro_videos:,}"),
    "frame_ap": ("Average precision", "{:.4f}", "chance gives {chance:.4f}"),
    "video_auc": ("Video AUC", "{:.4f}", "normal videos: {normal_videos:,} of {videos:,}"),
    "false_alarm_rate": ("False-alarm rate at 0.5", "{:.2%}", "frames of normal videos"),
    "false_alarm_rate_at_threshold": (
        "False-alarm rate at threshold",
        "{:.2%}",
        "the same, at {threshold:.3g}",
    ),
    "caught_share": ("Incidents caught", "{:.0%}", "{incidents_caught:,} of {incidents:,}"),
    "false_alerts_per_hour": (
        "False alerts per hour",
        "{:.1f}",
        "{false_alerts:,} in {normal_time} of normal footage",
    ),
    "delay_s": ("Median delay", "{:.1f} s", "incidents with a delay: {delay_incidents:,}"),
}


@dataclass(frozen=True, slots=True)
class FigureText:
    """One figure, in words."""

    title: str
    value: str
    interval: str
    basis: str


def lines(evaluation: Evaluation) -> dict[str, FigureText]:
    """By the figures' JSON keys."""
    counts = evaluation.counts
    facts = {
        **counts,
        "threshold": evaluation.threshold,
        "chance": counts["anomalous_frames"] / counts["frames"],
        "normal_time": _duration(counts["normal_hours"] * 3600),
    }
    worded = {}
    for name, (title, form, basis) in _FIGURES.items():
        figure = evaluation.figures[name]
        worded[name] = FigureText(
            title if evaluation.causal else f"{title} (non-causal)",
            "n/a" if figure.value is None else form.format(figure.value),
            " to ".join(map(form.format, figure.interval or ())),
            basis.format_map(facts),
        )
    return worded


def table(evaluation: Evaluation) -> str:
    kind = "causal" if evaluation.causal else "non-causal"
    heading = FigureText("", "", "95% interval", "")
    rows = [heading, *lines(evaluation).values()]
    width = max(len(row.title) for row in rows)
    text = [f"{r.title:{width}} {r.value:>8}   {r.interval:19} {r.basis}".rstrip() for r in rows]
    if tampered := evaluation.counts["tamper_alerts"]:
        text.append(f"Tamper alerts, which are in no figure: {tampered}")
    return "\n".join([f"{evaluation.detector} ({kind}) on {evaluation.dataset}", *text])


def clock(time_s: float) -> str:
    """As a player shows it, so that the moment can be found in the video."""
    minutes, tenths = divmod(round(time_s * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{f'{hours}:{minutes:02}' if hours else minutes}:{tenths / 10:04.1f}"


def _duration(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 300 else f"{seconds:.0f} s"
