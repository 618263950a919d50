"""What was played to the participants during one story or film."""

from dataclasses import dataclass
from pathlib import Path

from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.base.text import check_file
from stimdrive.stimuli.transcript import Transcript


@dataclass(frozen=True, eq=False)
class Stimulus:
    """All parts share one clock, which starts with the audio or video."""

    name: str
    transcript: Transcript | None = None
    transcript_file: Path | None = None
    """Where the transcript came from, which may time its phonemes too."""
    audio: Path | None = None
    video: Path | None = None
    events: Path | None = None
    encoding: str = "utf-8"
    """Of `transcript_file`."""

    def words(self) -> Transcript:
        if self.transcript is None:
            raise self._lacks("transcript")
        return self.transcript

    def file(self, *parts: str) -> Path:
        """The first of these parts that the stimulus has, such as "audio" or "video"."""
        for part in parts:
            path: Path | None = getattr(self, part)
            if path is not None:
                check_file(path)
                return path
        raise self._lacks(parts[0])

    def _lacks(self, part: str) -> StimdriveError:
        return StimdriveError(
            f"A band needs the {part} of {quoted(self.name)}. Give `{part}` under [stimuli]."
        )
