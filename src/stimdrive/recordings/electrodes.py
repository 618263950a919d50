"""EEG, MEG and intracranial recordings, in any format that MNE reads."""

import re
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from stimdrive.base.arrays import Floats, Ints
from stimdrive.base.errors import StimdriveError, import_extra, listed
from stimdrive.base.tables import read_table
from stimdrive.recordings.grids import EXTRA, Named
from stimdrive.recordings.scans import Event, Scan, readable

ELECTRODES = (
    ".fif",
    ".fif.gz",
    ".edf",
    ".bdf",
    ".gdf",
    ".vhdr",
    ".set",
    ".cnt",
    ".ds",
    ".con",
    ".sqd",
    ".mff",
)
SCALP, INTRACRANIAL = ("eeg", "mag", "grad", "csd"), ("ecog", "seeg", "dbs")
USUAL_RATE = 50.0
_BOOKKEEPING = ("bad", "edge", "boundary", "new segment")  # Annotations that mark no stimulus.
_VALUES_AT_ONCE = 2**25
_TEN_TWENTY = re.compile(r"\b(Fp|AF|F[TC]?|TP?|CP?|PO?|O|I)(z|[1-9]|10)h?\b", re.IGNORECASE)


def is_electrodes(path: Path) -> bool:
    return path.name.lower().endswith(ELECTRODES)


def open_electrodes(
    path: Path,
    rate: float | None = None,
    passband: tuple[float, float] | None = None,
    envelope: tuple[float, float] | None = None,
    channels: Path | None = None,
) -> Scan:
    """The brain channels, filtered and resampled to `rate` Hz, with annotations and triggers as events."""
    raw = _raw(path)
    (kinds, bad), native = _channels(raw, channels), raw.info["sfreq"]
    picks = np.flatnonzero(np.isin(kinds, SCALP + INTRACRANIAL))
    if not len(picks):
        raise StimdriveError(
            f"{path} has no EEG, MEG or intracranial channel, only {listed(sorted(set(kinds)))}."
        )
    rate = rate or min(USUAL_RATE, native)
    if rate > native:
        raise StimdriveError(f"{path} was sampled at {native:g} Hz, so `rate` cannot be {rate:g}.")
    for setting, hertz, limit in [("passband", passband, rate / 2), ("envelope", envelope, native / 2)]:
        if hertz and hertz[1] >= limit:
            raise StimdriveError(f"{path}: `{setting}` must end below {limit:g} Hz, half the sampling rate.")

    ratio = Fraction(rate / native).limit_denominator(10_000)
    positions = np.array([raw.info["chs"][pick]["loc"][:3] for pick in picks])
    positions[~positions.any(1)] = np.nan
    names = tuple(raw.ch_names[pick] for pick in picks)
    placed = bool(np.isfinite(positions).any())
    # EDF and BrainVision call every channel EEG, but one patient's G1 is not another's.
    scalp = placed or "_eeg." in path.name or sum(map(bool, map(_TEN_TWENTY.search, names))) > len(names) / 2
    files = [path] * path.is_file() + [*map(Path, raw.filenames), *filter(None, [channels])]
    return Scan(
        str(path),
        tuple(dict.fromkeys(files)),
        Named(names, "channels", positions if placed else None),
        n_samples=-(-int(raw.n_times) * ratio.numerator // ratio.denominator),
        read=_Reader(path, picks, ratio, passband, envelope),
        step=float(1 / (ratio * native)),
        aligned=("eeg" not in kinds or scalp) and not set(kinds) & set(INTRACRANIAL),
        events=_events(path, raw),
        bad=tuple(at for at, name in enumerate(names) if name in bad),
        bad_stretches=sum(name.lower().startswith("bad") for name in raw.annotations.description),
    )


def _channels(raw: Any, path: Path | None) -> tuple[list[str], set[str]]:
    """Each channel's type, and the bad ones. BIDS keeps both in a table, since EDF and BrainVision cannot."""
    kinds, bad = dict(zip(raw.ch_names, raw.get_channel_types(), strict=True)), set(raw.info["bads"])
    if path:
        table = read_table(path)
        names, types = (
            table.text(table.require(key, flag=f'the header "{key}"')) for key in ("name", "type")
        )
        for name, kind in zip(names, types, strict=True):
            if kinds.get(name) == "eeg" and kind not in ("", "n/a"):
                kinds[name] = kind.lower()
        if status := table.find("status", flag="one header"):
            bad |= {name for name, own in zip(names, table.text(status), strict=True) if own.lower() == "bad"}
    return list(kinds.values()), bad


def _raw(path: Path) -> Any:
    mne = import_extra("mne", EXTRA)
    # CTF's and EGI's recordings are folders.
    with readable(next(path.glob("*.*"), path) if path.is_dir() else path, "a recording that MNE reads"):
        return mne.io.read_raw(path, verbose="error")


def _events(path: Path, raw: Any) -> tuple[Event, ...]:
    """Seconds from the first stored sample, which in a FIF file need not be the first recorded."""
    events = [
        Event((str(note["description"]),), float(note["onset"] - raw.first_time), float(note["duration"]))
        for note in raw.annotations
        if not note["description"].lower().startswith(_BOOKKEEPING)
    ]
    if "stim" in raw.get_channel_types():
        with readable(Path(raw.filenames[0]), "a recording that MNE reads"):
            pulses = import_extra("mne", EXTRA).find_events(
                raw,
                shortest_event=1,
                initial_event=True,
                # BioSemi keeps the amplifier's state in the upper bits.
                mask=2**16 - 1 if path.suffix.lower() == ".bdf" else None,
                verbose="error",
            )
        events += [
            Event((str(code),), float((sample - raw.first_samp) / raw.info["sfreq"]))
            for sample, _, code in pulses
        ]
    return tuple(events)


@dataclass(frozen=True, eq=False)
class _Reader:
    path: Path
    picks: Ints
    ratio: Fraction
    passband: tuple[float, float] | None
    envelope: tuple[float, float] | None

    def __call__(self, locations: Ints) -> Floats:
        from scipy.signal import hilbert, resample_poly  # Slow to import, and no scan needs it.

        raw, parts = _raw(self.path), []
        filter_data, native = import_extra("mne", EXTRA).filter.filter_data, raw.info["sfreq"]
        at_once = max(_VALUES_AT_ONCE // raw.n_times, 1)
        for first in range(0, len(locations), at_once):
            with readable(Path(raw.filenames[0]), "a recording that MNE reads"):
                signal = raw.get_data(self.picks[locations[first : first + at_once]], verbose="error")
            signal -= signal[:, :1].copy()  # A flat channel then stays exactly flat through the filters.
            if self.envelope:
                signal = np.abs(hilbert(filter_data(signal, native, *self.envelope, verbose="error")))
            if self.passband:
                signal = filter_data(
                    signal, native, self.passband[0] or None, self.passband[1], verbose="error"
                )
            signal = resample_poly(
                signal, self.ratio.numerator, self.ratio.denominator, axis=1, padtype="line"
            )
            parts.append(signal.T.astype(np.float32))
        return np.hstack(parts)
