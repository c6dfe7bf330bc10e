"""Pictures of events: their waveforms, a marked trace, and the whole at a glance."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from striate.errors import InputError
from striate.events.finding.events import FOUND, Events
from striate.events.sampling.grouping import CodeEvents
from striate.plotting.canvas import axes_or_new, choose_index, new_figure, require_type
from striate.plotting.charts import COLOURS, MARKERS, apply_style, literal
from striate.validation import positive_number

_MAX_CHANNELS = 6
_WAVEFORMS_PER_ROW = 6
_MOST_WAVEFORMS = 18
_DURATIONS_SHOWN = 20
_MOST_LABELS = 40
_MOST_VECTOR_MARKS = 1000
_MOST_MARKS = 50_000  # beyond it rows are sampled evenly, so that any table draws quickly


def plot_events(
    events: Events | CodeEvents,
    start: float | None = None,
    seconds: float | None = None,
    *,
    ax: Axes | None = None,
    channel: str | int | None = None,
) -> Axes:
    """Draw events, with a colour and a marker for each atom. Those that are in doubt are hollow.

    A recording's events are marked on a stretch of its trace, with their probabilities. Those of a
    `Posterior` are drawn by position and amplitude, or for an image at their pixels.

    Args:
        events: What `find_events` or `Posterior.events` returned.
        start: Of a recording's stretch, in seconds. By default it is where most atoms occur.
        seconds: Its length. By default that is twenty waveforms'.
        ax: The axes to draw on. By default, those of a new figure.
        channel: A recording's, by name or index. By default, that in which atom 0 is largest.

    Returns:
        The axes, whose horizontal coordinate is seconds for a recording, and otherwise samples.
    """
    if isinstance(events, CodeEvents):
        if not (start is None and seconds is None and channel is None):
            raise InputError("start, seconds and channel are for the events of a recording")
        return _plot_code_events(ax, events)
    require_type(events, Events, "events")
    stretch = _stretch(events, start, seconds)
    ax = axes_or_new(ax, 10, 3)
    _plot_traces([ax], events, [_main_channel(events, 0) if channel is None else channel], *stretch)
    return ax


def plot_waveforms(events: Events, atom: int | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the waveforms that were learned, at the median amplitude of their events.

    Args:
        events: What `find_events` returned.
        atom: One atom, to draw on up to six channels. By default each is drawn on its largest.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes, whose coordinates are seconds from the peak and the recording's units.
    """
    require_type(events, Events, "events")
    ax = axes_or_new(ax, 5.5, 3.4)
    if atom is None:
        channels = [_main_channel(events, each) for each in range(len(events.waveforms))]
        for each, channel in enumerate(channels):
            label = literal(f"atom {each}, channel {events.recording.channel_names[channel]}")
            _plot_waveform(ax, events, each, channel, color=_colour(each), label=label)
    else:
        channels = _leading_channels(events)
        _plot_channels(ax, events, choose_index(atom, len(events.waveforms), "atom"), channels)
    _label_waveforms(ax, events, channels)
    ax.legend(frameon=False, fontsize="small")
    return ax


def draw_events(events: Events, start: float | None = None, seconds: float | None = None) -> Figure:
    """Draw the waveforms, a stretch of the recording with its events marked, and all events.

    Of many channels, the six that hold most of the waveforms are shown. Of many atoms, the
    first eighteen have their waveform drawn.

    Args:
        events: What `find_events` returned.
        start: Of the stretch, in seconds. By default it is where most atoms occur together.
        seconds: Its length. By default that is twenty waveforms'.

    Returns:
        A figure, which `savefig` writes.
    """
    require_type(events, Events, "events")
    recording, atoms = events.recording, min(len(events.waveforms), _MOST_WAVEFORMS)
    start, stop = _stretch(events, start, seconds)
    channels = _leading_channels(events)

    columns = min(atoms, _WAVEFORMS_PER_ROW)
    heights = 2.4 * math.ceil(atoms / columns), 0.9 + len(channels), 2.0
    figure = new_figure(12, sum(heights), "constrained")
    figure.suptitle(literal(f"{Path(recording.name).name}: {events.counts.sum():,} events"))
    top, middle, bottom = figure.subfigures(3, squeeze=False, height_ratios=heights)[:, 0]
    for atom in range(atoms):
        ax = top.add_subplot(math.ceil(atoms / columns), columns, atom + 1)
        _plot_channels(ax, events, atom, channels)
        _label_waveforms(ax, events, channels if atom % columns == 0 else [])
        if atom == columns - 1:
            ax.legend(frameon=False, fontsize="x-small", loc="upper left", bbox_to_anchor=(1, 1))
    traces = middle.subplots(len(channels), sharex=True, squeeze=False)[:, 0]
    _plot_traces(list(traces), events, channels, start, stop)
    _plot_overview(bottom.subplots(), events, start, stop)
    return figure


def _stretch(events: Events, start: float | None, seconds: float | None) -> tuple[float, float]:
    """The start and the end of what is shown of the recording."""
    recording = events.recording
    if seconds is None:
        seconds = _DURATIONS_SHOWN * events.waveforms.shape[2] / recording.rate
    seconds = positive_number(seconds, "seconds")
    if start is None:
        start = _richest_start(events, seconds)
    elif positive_number(start, "start", or_zero=True) >= recording.duration:
        raise InputError(f"start is {start:g} s, but the recording lasts {recording.duration:g} s")
    return start, min(start + seconds, recording.duration)


def _main_channel(events: Events, atom: int) -> int:
    return int(np.abs(events.waveforms[atom]).max(axis=1).argmax())


def _leading_channels(events: Events) -> list[int]:
    """Each atom's largest channel, then each one's second largest, and so on."""
    ranked = np.argsort(-np.abs(events.waveforms).max(axis=2), axis=1, kind="stable")
    return sorted(list(dict.fromkeys(ranked.T.ravel().tolist()))[:_MAX_CHANNELS])


def _richest_start(events: Events, seconds: float) -> float:
    found = events.probability > FOUND
    last = max(events.recording.duration - seconds, 0)
    step = max(seconds / 4, last / _MOST_MARKS)
    starts = np.arange(0, last + seconds / 4, step)
    richness = np.zeros(len(starts))
    for atom in range(len(events.waveforms)):
        times = events.time[found & (events.atom == atom)]
        counts = np.searchsorted(times, starts + 0.9 * seconds) - np.searchsorted(
            times, starts + 0.1 * seconds
        )
        richness += np.minimum(counts, 3) ** 0.5
    return float(starts[richness.argmax()])


def _plot_waveform(ax: Axes, events: Events, atom: int, channel: int, **line: Any) -> None:
    amplitudes = events.amplitude[events.atom == atom]
    typical = np.median(amplitudes) if len(amplitudes) else 0.0
    times = (np.arange(events.waveforms.shape[2]) - events.peaks[atom]) / events.recording.rate
    ax.plot(times, typical * events.waveforms[atom, channel], **line)


def _plot_channels(ax: Axes, events: Events, atom: int, channels: list[int]) -> None:
    for order, channel in enumerate(channels):
        name = literal(events.recording.channel_names[channel])
        grey, dashes = str(0.75 * order / len(channels)), ("-", "--", ":")[order % 3]
        _plot_waveform(ax, events, atom, channel, label=name, color=grey, linestyle=dashes)
    ax.set_title(f"atom {atom}: {events.counts[atom]:,}", color=_colour(atom))


def _label_waveforms(ax: Axes, events: Events, channels: list[int]) -> None:
    units = dict.fromkeys(filter(None, (events.recording.units[channel] for channel in channels)))
    ax.set(xlabel="seconds from the peak", ylabel=literal(", ".join(units)))
    _style(ax)


def _plot_traces(
    panels: list[Axes], events: Events, channels: list[Any], start: float, stop: float
) -> None:
    """A channel on each panel, with the events' marks and probabilities above the first."""
    recording = events.recording.pick(channels)
    first = int(start * recording.rate)
    values = recording.read(first, math.ceil(stop * recording.rate))
    times = (first + np.arange(values.shape[1])) / recording.rate
    rows = np.flatnonzero((events.time >= start) & (events.time < stop))
    time, atom, probability = events.time[rows], events.atom[rows], events.probability[rows]
    shades = [(_colour(each), 0.4 * chance) for each, chance in zip(atom, probability, strict=True)]
    for ax, name, unit, samples in zip(
        panels, recording.channel_names, recording.units, values, strict=True
    ):
        ax.plot(times, samples, color="black", linewidth=0.7)
        if len(rows):
            ax.vlines(time, 0, 1, shades, transform=ax.get_xaxis_transform())
        ax.set_ylabel(literal(f"{name}\n{unit}".strip()))
        _style(ax)
    panels[-1].set(xlim=(start, stop), xlabel="seconds")

    top, above = panels[0], panels[0].get_xaxis_transform()
    look = {"transform": above, "clip_on": False, "markersize": 6}
    _plot_marks(top, time, np.ones(len(rows)), atom, probability, **look)
    if 0 < len(rows) <= _MOST_LABELS:
        top.set_title("probability", loc="left", fontsize="small", pad=20)
        label: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "size": "x-small"}
        for moment, chance in zip(time, probability, strict=True):
            top.annotate(f"{chance:.2f}", (moment, 1.0), (0, 7), above, **label)


def _plot_overview(ax: Axes, events: Events, start: float, stop: float) -> None:
    _plot_marks(ax, events.time, events.amplitude, events.atom, events.probability)
    ax.axvspan(start, stop, color="black", alpha=0.15, linewidth=0)
    ax.set(xlim=(0, events.recording.duration), xlabel="seconds", ylabel="amplitude")
    ax.set_ylim(bottom=0)
    _style(ax)


def _plot_code_events(ax: Axes | None, events: CodeEvents) -> Axes:
    if events.position.ndim == 1:
        ax = axes_or_new(ax, 9, 3)
        _plot_marks(ax, events.position, events.amplitude, events.atom, events.probability)
        ax.axhline(0, color="black", linewidth=0.7)
        ax.set(xlabel="sample", ylabel="amplitude")
        _style(ax)
        return ax
    ax = axes_or_new(ax, 6, 5)
    y, x = events.position.T[-2:]
    _plot_marks(ax, x, y, events.atom, events.probability)
    ax.set(xlabel="x", ylabel="y", aspect="equal")
    ax.yaxis.set_inverted(True)
    return ax


def _plot_marks(
    ax: Axes, x: np.ndarray, y: np.ndarray, atom: np.ndarray, probability: np.ndarray, **look: Any
) -> None:
    """A marker for each row, which is hollow if it does not count as found."""
    size = float(np.clip(100 / math.sqrt(len(atom) + 1), 1.5, 5))
    look = {"markersize": size, "markeredgewidth": size / 6, "linestyle": "", **look}
    rows = np.arange(0, len(atom), math.ceil(len(atom) / _MOST_MARKS) or 1)
    kinds = atom[rows] % len(COLOURS)  # the colours and the markers repeat together
    for kind in np.unique(kinds):
        for is_found in (True, False):
            shown = rows[(kinds == kind) & ((probability[rows] > FOUND) == is_found)]
            look["marker"], look["color"] = MARKERS[kind], _colour(kind)
            look["markerfacecolor"] = _colour(kind) if is_found else "white"
            if len(shown):
                ax.plot(x[shown], y[shown], rasterized=len(shown) > _MOST_VECTOR_MARKS, **look)


def _style(ax: Axes) -> None:
    apply_style(ax)
    if np.abs(ax.get_ylim()).max() < 0.01:  # 50 µ for 0.00005, since volts are a large unit
        ax.yaxis.set_major_formatter(EngFormatter())


def _colour(atom: int) -> str:
    return COLOURS[atom % len(COLOURS)]
