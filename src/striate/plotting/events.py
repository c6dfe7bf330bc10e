"""The picture of a recording's events: the waveforms, a marked trace, and the whole at a glance."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from striate.errors import InputError
from striate.events.finding.events import FOUND, Events
from striate.plotting.charts import COLOURS, MARKERS, apply_style, literal
from striate.validation import positive_number

_MAX_CHANNELS = 6
_WAVEFORMS_PER_ROW = 6
_DURATIONS_SHOWN = 20


def draw_events(events: Events, start: float | None = None, seconds: float | None = None) -> Figure:
    """Draw the waveforms, a stretch of the recording with its events marked, and all events.

    Of many channels, the six that hold most of the waveforms are shown.

    Args:
        events: What `find_events` returned.
        start: Of the stretch, in seconds. By default it is where most atoms occur together.
        seconds: Its length. By default that is twenty waveforms'.

    Returns:
        A figure, which `savefig` writes.
    """
    recording, atoms = events.recording, len(events.waveforms)
    duration = events.waveforms.shape[2] / recording.rate
    seconds = (
        _DURATIONS_SHOWN * duration if seconds is None else positive_number(seconds, "seconds")
    )
    if start is None:
        start = _richest_start(events, seconds)
    elif positive_number(start, "start", or_zero=True) >= recording.duration:
        raise InputError(f"start is {start:g} s, but the recording lasts {recording.duration:g} s")
    stop = min(start + seconds, recording.duration)
    channels = _leading_channels(events)

    columns = min(atoms, _WAVEFORMS_PER_ROW)
    heights = 2.4 * math.ceil(atoms / columns), 0.9 + len(channels), 2.0
    figure = Figure(figsize=(12, sum(heights)), layout="constrained")
    figure.suptitle(literal(f"{Path(recording.name).name}: {events.counts.sum():,} events"))
    top, middle, bottom = figure.subfigures(3, squeeze=False, height_ratios=heights)[:, 0]
    for atom in range(atoms):
        axes = top.add_subplot(math.ceil(atoms / columns), columns, atom + 1)
        _draw_waveform(axes, events, atom, channels)
    _draw_trace(
        list(middle.subplots(len(channels), sharex=True, squeeze=False).flat),
        events,
        channels,
        start,
        stop,
    )
    _draw_overview(bottom.subplots(), events, start, stop)
    return figure


def _leading_channels(events: Events) -> list[int]:
    """Each atom's largest channel, then each one's second largest, and so on."""
    ranked = np.argsort(-np.abs(events.waveforms).max(axis=2), axis=1, kind="stable")
    return sorted(list(dict.fromkeys(ranked.T.ravel().tolist()))[:_MAX_CHANNELS])


def _richest_start(events: Events, seconds: float) -> float:
    found = events.probability > FOUND
    starts = np.arange(0, max(events.recording.duration - seconds, 0) + seconds / 4, seconds / 4)
    richness = np.zeros(len(starts))
    for atom in range(len(events.waveforms)):
        times = events.time[found & (events.atom == atom)]
        counts = np.searchsorted(times, starts + 0.9 * seconds) - np.searchsorted(
            times, starts + 0.1 * seconds
        )
        richness += np.minimum(counts, 3) ** 0.5
    return float(starts[richness.argmax()])


def _draw_waveform(axes: Axes, events: Events, atom: int, channels: list[int]) -> None:
    recording, amplitudes = events.recording, events.amplitude[events.atom == atom]
    typical = np.median(amplitudes) if len(amplitudes) else 0.0
    times = (np.arange(events.waveforms.shape[2]) - events.peaks[atom]) / recording.rate
    for order, channel in enumerate(channels):
        name, grey = literal(recording.channel_names[channel]), str(0.75 * order / len(channels))
        dashes = ("-", "--", ":")[order % 3]
        axes.plot(
            times, typical * events.waveforms[atom, channel], label=name, color=grey, ls=dashes
        )
    apply_style(axes)
    _shorten_ticks(axes)
    axes.set_title(f"atom {atom}: {events.counts[atom]:,}", color=COLOURS[atom % len(COLOURS)])
    axes.set_xlabel("seconds from the peak")
    if atom == 0:
        units = dict.fromkeys(filter(None, (recording.units[channel] for channel in channels)))
        axes.set_ylabel(literal(", ".join(units)))
    if atom == min(len(events.waveforms), _WAVEFORMS_PER_ROW) - 1:
        axes.legend(frameon=False, fontsize="x-small", loc="upper left", bbox_to_anchor=(1, 1))


def _draw_trace(
    panels: list[Axes], events: Events, channels: list[int], start: float, stop: float
) -> None:
    recording = events.recording
    first = int(start * recording.rate)
    values = recording.pick(channels).read(first, math.ceil(stop * recording.rate))
    times = (first + np.arange(values.shape[1])) / recording.rate
    rows = np.flatnonzero((events.time >= start) & (events.time < stop))
    for axes, channel, samples in zip(panels, channels, values, strict=True):
        axes.plot(times, samples, color="black", linewidth=0.7)
        apply_style(axes)
        unit = f"\n{unit}" if (unit := recording.units[channel]) else ""
        axes.set_ylabel(literal(recording.channel_names[channel] + unit))
        _shorten_ticks(axes)
        for row in rows:
            colour = COLOURS[events.atom[row] % len(COLOURS)]
            axes.axvline(events.time[row], color=colour, alpha=0.4 * events.probability[row])
    panels[-1].set(xlim=(start, stop), xlabel="seconds")
    panels[0].set_title("probability", loc="left", fontsize="small", pad=20)
    above = panels[0].get_xaxis_transform()
    for row in rows:
        time, chance = events.time[row], events.probability[row]
        mark = _mark(events.atom[row], chance > FOUND)
        panels[0].plot(time, 1.0, transform=above, clip_on=False, markersize=6, **mark)
        label: dict[str, Any] = {
            "textcoords": "offset points",
            "ha": "center",
            "fontsize": "x-small",
        }
        panels[0].annotate(f"{chance:.2f}", (time, 1.0), (0, 7), above, **label)


def _draw_overview(axes: Axes, events: Events, start: float, stop: float) -> None:
    for atom in range(len(events.waveforms)):
        for is_found in (True, False):
            rows = (events.atom == atom) & ((events.probability > FOUND) == is_found)
            size = float(np.clip(100 / math.sqrt(len(events) + 1), 1.5, 5))
            mark = _mark(atom, is_found)
            mark.update(markersize=size, markeredgewidth=0.4)
            axes.plot(events.time[rows], events.amplitude[rows], rasterized=True, **mark)
    axes.axvspan(start, stop, color="black", alpha=0.15, linewidth=0)
    apply_style(axes)
    axes.set(xlim=(0, events.recording.duration), xlabel="seconds", ylabel="amplitude")
    axes.set_ylim(bottom=0)
    _shorten_ticks(axes)


def _shorten_ticks(axes: Axes) -> None:
    """Write 50 µ for 0.00005, since volts are a large unit."""
    if np.abs(axes.get_ylim()).max() < 0.01:
        axes.yaxis.set_major_formatter(EngFormatter())


def _mark(atom: int, is_found: bool) -> dict[str, Any]:
    """Hollow for a row that does not count as found."""
    colour = COLOURS[atom % len(COLOURS)]
    face = colour if is_found else "white"
    return {"marker": MARKERS[atom % len(MARKERS)], "color": colour, "mfc": face, "linestyle": ""}
