"""What a map without rows says of itself: on which terms it was made, what was lost, and how its sites differ."""

from dataclasses import dataclass

from fedsom.base.display import Printable, printable, several
from fedsom.base.errors import listing

_MAX_SHOWN = 6  # sites, labels or pairs in one line


@dataclass(frozen=True)
class SiteTerms:
    site: str
    epsilon: float | None  # for all that the site sent about one unit; None without noise
    delta: float | None
    unit: str | None  # the column; None if each row is a unit
    min_count: int
    count_error: float  # the deviation of the noise in the count of each of its means
    n_labelled: float  # about how many of its units have a label; 0 if it shared none
    n_withheld: float  # about how many of those have a label that was too rare to be named


@dataclass(frozen=True)
class OwnFinds:
    """What only one site has."""

    site: str
    labels: tuple[str, ...]
    share: float  # of its rows, that lie where no other site has any
    nodes: tuple[int, ...]  # the fullest of those places


@dataclass(frozen=True)
class Alias:
    """Two labels that no site uses both of, and that are spelt alike or lie in the same places."""

    label: str
    other: str


@dataclass(frozen=True, repr=False)
class Provenance(Printable):
    sites: tuple[SiteTerms, ...]
    unprotected: tuple[str, ...] = ()  # the parts of the map that were made from rows, outside the sites' terms
    naming: float | None = None  # the share of labelled rows that have the commonest shared label of their mean
    own_finds: tuple[OwnFinds, ...] = ()
    aliases: tuple[Alias, ...] = ()

    @property
    def epsilon(self) -> float | None:
        """The largest of the sites' budgets. None unless the whole map has a guarantee."""
        budgets = [site.epsilon for site in self.sites]
        if self.unprotected or None in budgets:
            return None
        return max(budget for budget in budgets if budget is not None)

    @property
    def count_error(self) -> float:
        """About how far the count of one mean is off, by noise or by rounding."""
        return max(site.min_count / 2 if site.epsilon is None else site.count_error for site in self.sites)

    @property
    def withheld_share(self) -> float:
        """Of the labelled rows, those whose label was too rare to be named."""
        n_labelled = sum(site.n_labelled for site in self.sites)
        return sum(site.n_withheld for site in self.sites) / max(n_labelled, 1)

    def lines(self) -> list[str]:
        """Each is a sentence or two that can be shown alone."""
        return [*self._protection_lines(), *self._trust_lines(), *self._difference_lines()]

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def _protection_lines(self) -> list[str]:
        noisy = [site for site in self.sites if site.epsilon is not None]
        plain = [site for site in self.sites if site.epsilon is None]
        lines = []
        if noisy:
            units = dict.fromkeys("row" if site.unit is None else repr(printable(site.unit)) for site in noisy)
            epsilon = max(site.epsilon or 0 for site in noisy)
            lines.append(
                f"Shared with noise{_by(noisy, plain)}: differentially private for each {' or '.join(units)}, at "
                f"epsilon {epsilon:g} and delta {noisy[0].delta:g}. Each mean's count is off by about "
                f"{max(site.count_error for site in noisy):,.0f}."
            )
        if plain:
            least = min(site.min_count for site in plain)
            rule = f"Each figure rests on at least {least} distinct rows, and label counts are rounded down by that."
            if least == 1:
                rule = "With min_count 1, a mean can be a single row, and every name is kept."
            lines.append(f"Shared without noise{_by(plain, noisy)}, and so with no guarantee. {rule}")
        if self.unprotected:
            lines.append(f"Made from the rows themselves, with no guarantee: {', '.join(self.unprotected)}.")
        return lines

    def _trust_lines(self) -> list[str]:
        if self.naming is None:
            return []
        line = f"Expect about {self.naming:.0%} of rows like the sites' labelled ones to be named rightly, or fewer."
        if self.withheld_share >= 0.005:
            line += f" {self.withheld_share:.0%} have a label that was too rare to be shared."
        return [line]

    def _difference_lines(self) -> list[str]:
        lines = []
        for finds in self.own_finds[:_MAX_SHOWN]:
            parts = []
            if finds.labels:
                parts.append(listing(map(printable, finds.labels), _MAX_SHOWN))
            if finds.nodes:
                places = ", ".join(f"node:{node}" for node in finds.nodes)
                parts.append(f"the regions of {finds.share:.0%} of its rows, as at {places}")
            lines.append(f"Only site {printable(finds.site)!r} has shared {'; and '.join(parts)}.")
        if len(self.own_finds) > _MAX_SHOWN:
            lines.append(f"{several(len(self.own_finds) - _MAX_SHOWN, 'more site')} shared what no other did.")
        if self.aliases:
            pairs = [f"{printable(alias.label)!r} and {printable(alias.other)!r}" for alias in self.aliases]
            more = f"; and {len(pairs) - _MAX_SHOWN:,} more" if len(pairs) > _MAX_SHOWN else ""
            lines.append(f"Likely two sites' names for one thing: {'; '.join(pairs[:_MAX_SHOWN])}{more}.")
        return lines


def _by(sites: list[SiteTerms], others: list[SiteTerms]) -> str:
    """Sites are named only where their terms differ."""
    return f" by {listing(dict.fromkeys(printable(site.site) for site in sites))}" if others else ""
