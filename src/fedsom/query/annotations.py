"""The annotations that an answer is asked to show beside its rows."""

from collections.abc import Iterable

from fedsom.base.errors import FedsomError, suggestion
from fedsom.base.matrices import Array, Indices
from fedsom.model.metadata import RowMetadata
from fedsom.model.state import AtlasState


def annotations_to_show(state: AtlasState, show: str | Iterable[str]) -> tuple[str, ...]:
    """The names, checked. The site counts as one."""
    metadata = state.need_reference("showing annotations").metadata
    known = [*metadata.annotations, *metadata.details, *(["site"] if metadata.sites.levels else [])]
    names = tuple(dict.fromkeys([show] if isinstance(show, str) else show))
    for name in names:
        if name not in known:
            advice = suggestion(name, known) if known else "It has none."
            raise FedsomError(f"This map has no annotation {name[:80]!r} to show. {advice}")
    return names


def annotation_values(metadata: RowMetadata, name: str, members: Indices) -> Array:
    """Text, and None for blanks."""
    column = (metadata.annotations | metadata.details).get(name, metadata.sites)
    return column.take(members).values()
