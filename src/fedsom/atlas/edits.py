"""The changes that an `Atlas` has had since it was opened, so that saving them loses nobody else's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from fedsom.base import archive
from fedsom.base.errors import FedsomError
from fedsom.base.files import PathLike
from fedsom.fitting.verdict_stage import with_verdicts
from fedsom.model.file import AtlasFile, writing_turn
from fedsom.model.state import AtlasState

Edit: TypeAlias = Callable[[AtlasState], AtlasState]


@dataclass(frozen=True)
class History:
    """The file that an atlas was read from, and the edits that it has had since."""

    origin: AtlasFile
    edits: tuple[Edit, ...] = ()
    erasing: bool = False  # whether one of them removed rows

    def followed_by(self, edit: Edit, erasing: bool) -> "History":
        return replace(self, edits=(*self.edits, edit), erasing=self.erasing or erasing)


def save_state(state: AtlasState, path: PathLike, history: History | None) -> tuple[AtlasState, History | None]:
    """Write the state. If another program has changed its own file meanwhile, the edits are made again on that.

    Returns the state that was written, and the history from here on.
    """
    state.pipeline.check_storable()
    with writing_turn(path):
        is_own_file = history is not None and history.origin.path == Path(path).resolve() and Path(path).is_file()
        if history is None or not is_own_file or not history.edits:
            state = with_verdicts(state)
            archive.save(state, path)
            if history is not None and not is_own_file:
                return state, history
        else:
            origin = history.origin
            if not origin.is_current:
                origin = AtlasFile.open(path)
                state = _replay(history, origin)
            state = with_verdicts(state)
            origin.replace_with(state, erasing=history.erasing)
        if not Path(path).is_file():  # a pipe
            return state, None
        saved = AtlasFile.just_written(path, state)
    return saved.state, History(saved)


def _replay(history: History, current: AtlasFile) -> AtlasState:
    state = current.state
    if archive.to_bytes(state.pipeline.schema.scaler) != archive.to_bytes(history.origin.state.pipeline.schema.scaler):
        raise FedsomError(
            f"{current.path} has been replaced by another map since this one was read from it. "
            "Save this one under another name, or load the file again."
        )
    for edit in history.edits:
        state = edit(state)
    return state
