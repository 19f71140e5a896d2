"""A run's figures, as JSON and as text."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from oddframe.models.perception.observation import STILL_LOOK_EVERY_S
from oddframe.models.video.clip import CLIP_FPS, CLIP_S
from oddframe.service.bench.verdict import MAX_LAG_S, MAX_LOST, BenchTrial, best, least_failed

FORMAT_VERSION = 1
# A still camera gets its backbone run with the first clip that starts after the interval.
STILL_CYCLE_S = STILL_LOOK_EVERY_S + CLIP_S / 2


@dataclass(frozen=True, slots=True)
class Report:
    """The benchmark's results.

    `videos` is 0 for generated footage. A run that is `fixed` has one trial.
    """

    cores: int
    videos: int
    rtsp: bool
    activity: float
    fixed: bool
    trials: Sequence[BenchTrial]
    small: BenchTrial | None = None
    baseline: Sequence[BenchTrial] = ()
    baseline_skipped: str | None = None
    bare_decoding_cores: float | None = None
    checkpoints: Sequence[str] = ()
    rules: Sequence[str] = ()
    motion_cores_per_camera: float | None = None
    motion_skipped: str | None = None

    @property
    def shown(self) -> BenchTrial:
        """The trial that the details are about."""
        return best(self.trials) or self.trials[-1]

    @property
    def mb_per_further_camera(self) -> float | None:
        small, shown = self.small, self.shown
        if small is None or shown.cameras <= small.cameras:
            return None
        added_mb = max(shown.memory_mb_by_tenth) - max(small.memory_mb_by_tenth)
        return added_mb / (shown.cameras - small.cameras)

    @property
    def times_baseline(self) -> float | None:
        theirs = _sustained(self.baseline)
        return _sustained(self.trials) / theirs if theirs else None

    @property
    def times_baseline_by_cpu(self) -> float | None:
        """Finer than the ratio of cameras, of which the baseline has few."""
        theirs, ours = best(self.baseline), best(self.trials)
        return theirs.cores_per_camera / ours.cores_per_camera if theirs and ours else None

    @property
    def cpu_times_motion(self) -> float | None:
        theirs = self.motion_cores_per_camera
        return self.shown.cores_per_camera / theirs if theirs else None

    @property
    def times_bare_decoding(self) -> float | None:
        return self.shown.cores / self.bare_decoding_cores if self.bare_decoding_cores else None


def as_json(report: Report) -> dict[str, Any]:
    return {
        "version": FORMAT_VERSION,
        "machine_cores": report.cores,
        "footage": "videos" if report.videos else "generated",
        "transport": "rtsp" if report.rtsp else "files",
        "activity": report.activity,
        "checkpoints": list(report.checkpoints),
        "rules": list(report.rules),
        "sustained_cameras": _sustained(report.trials),
        "baseline_cameras": _sustained(report.baseline) if report.baseline else None,
        "baseline_skipped": report.baseline_skipped,
        "times_baseline": report.times_baseline,
        "times_baseline_by_cpu": report.times_baseline_by_cpu,
        "motion_cores_per_camera": report.motion_cores_per_camera,
        "motion_skipped": report.motion_skipped,
        "cpu_times_motion": report.cpu_times_motion,
        "mb_per_further_camera": report.mb_per_further_camera,
        "bare_decoding_cores": report.bare_decoding_cores,
        "times_bare_decoding": report.times_bare_decoding,
        "trial": _trial_json(report.shown),
        "small_trial": report.small and _trial_json(report.small),
        "trials": [_trial_json(trial) for trial in report.trials],
        "baseline_trials": [_trial_json(trial) for trial in report.baseline],
    }


def as_text(report: Report) -> str:
    return "\n".join([*_setting(report), "", *_answer(report), "", *_details(report)])


def trial_line(subject: str, trial: BenchTrial) -> str:
    lag = "nothing scored" if trial.lag_p95_s is None else f"p95 lag {trial.lag_p95_s:.2f} s"
    return (
        f"{subject}, {_counted(trial.cameras, 'camera')}, {trial.seconds:.0f} s: "
        f"{'sustained' if trial.sustained else 'NOT sustained'}; {trial.dropped} dropped and "
        f"{trial.shed} shed of {trial.clips} clips, {lag}, {trial.cores:.2f} cores"
    )


def _setting(report: Report) -> Iterator[str]:
    footage = _counted(report.videos, "video")
    if not report.videos:
        footage = "GENERATED, not real video; name your own for figures to size by"
    busy = {0.0: "still", 1.0: "playing all the time"}.get(
        report.activity, f"playing {100 * report.activity:g}% of the time"
    )
    how = "over RTSP" if report.rtsp else "as looping FILES, since mediamtx was not found"
    yield f"Machine    {_counted(report.cores, 'core')}"
    yield f"Footage    {footage}"
    yield f"Cameras    360p H.264 at 25 fps, {busy}, {how}"
    if report.checkpoints:
        yield f"Detectors  the defaults, and {', '.join(report.checkpoints)}"
    if report.rules:
        yield f"Rules      {', '.join(report.rules)}"
    yield f"Sustained  under {MAX_LOST:.1%} of clips dropped or shed, p95 lag under {MAX_LAG_S:g} s"
    if report.activity < 1:
        yield "           A still clip's lag counts from the keyframe that may have to confirm it"


def _answer(report: Report) -> Iterator[str]:
    if report.fixed:
        yield trial_line("oddframe", report.shown)
        return
    yield f"oddframe sustains {_range(report.trials)}"
    if report.baseline:
        yield f"The baseline, OpenCV and eager fp32 torch, sustains {_range(report.baseline)}"
    elif report.baseline_skipped:
        yield f"The baseline was skipped: {report.baseline_skipped}"
    if report.times_baseline is not None:
        by_cpu = report.times_baseline_by_cpu
        finer = f", and {by_cpu:.1f}× by the CPU for each camera" if by_cpu else ""
        yield f"That is {report.times_baseline:.1f}× the baseline{finer}"


def _details(report: Report) -> Iterator[str]:
    trial = report.shown

    def row(name: str, cores: float) -> str:
        return f"{name:<30}{cores:>7.3f}{1000 * cores / trial.cameras:>21.1f}"

    yield f"{'CPU with ' + _counted(trial.cameras, 'camera'):<30}{'cores':>7}  ms a camera-second"
    for stage, cores in trial.stage_cores.items():
        yield f"{row('  ' + stage, cores)}{cores / trial.cores:>6.0%}"
    yield row("  all", trial.cores)
    yield row("Publishers, not counted", trial.publisher_cores)
    if report.bare_decoding_cores:
        bare = row("Bare decoding", report.bare_decoding_cores)
        yield f"{bare}  oddframe takes {report.times_bare_decoding:.2f}×"
    if each := report.motion_cores_per_camera:
        peer = row(f"motion, at {CLIP_FPS} fps", each * trial.cameras)
        yield f"{peer}  oddframe takes {report.cpu_times_motion:.2f}×"
    elif report.motion_skipped:
        yield f"motion was skipped: {report.motion_skipped}"
    yield ""
    if trial.lag_p95_s is not None:
        yield f"Lag              median {trial.lag_p50_s:.2f} s, p95 {trial.lag_p95_s:.2f} s"
    yield f"Backbone         {trial.still_share:.0%} of clips did not need it"
    yield f"Alerts opened    {trial.alerts}"
    yield f"Memory by tenth  {' '.join(f'{mb:.0f}' for mb in trial.memory_mb_by_tenth)} MB"
    if report.mb_per_further_camera is not None:
        yield f"Further camera   {report.mb_per_further_camera:.1f} MB each"
    if report.checkpoints and report.activity < 1 and trial.seconds < STILL_LOOK_EVERY_S:
        yield f"Too short to include a still camera's backbone look, every {STILL_LOOK_EVERY_S:g} s"


def _range(trials: Sequence[BenchTrial]) -> str:
    failed, cameras = least_failed(trials), _counted(_sustained(trials), "camera")
    return f"{cameras}, and not {failed.cameras}" if failed else f"at least {cameras}"


def _sustained(trials: Sequence[BenchTrial]) -> int:
    return trial.cameras if (trial := best(trials)) else 0


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _trial_json(trial: BenchTrial) -> dict[str, Any]:
    derived = {"sustained": trial.sustained, "cores_per_camera": trial.cores_per_camera}
    return derived | asdict(trial)
