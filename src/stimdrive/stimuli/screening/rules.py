"""The settings of every screening rule, and the TOML file that changes them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StringConstraints,
    ValidationError,
    model_validator,
)

from stimdrive.base.documents import load_toml
from stimdrive.base.errors import StimdriveError, listed, quoted

Count = Annotated[int, Field(strict=True, ge=0)]
Length = Annotated[int, Field(strict=True, ge=1)]
Share = Annotated[float, Field(strict=True, gt=0, le=1)]
Amount = Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False)]
Entry = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"\w")]
Name = Annotated[str, StringConstraints(min_length=1)]


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Rule(_Settings):
    enabled: StrictBool = True


class ListRule(Rule):
    """`deny` adds words or phrases to the rule's own list. `allow` exempts them from the rule."""

    allow: tuple[Entry, ...] = ()
    deny: tuple[Entry, ...] = ()

    @model_validator(mode="after")
    def _no_contradiction(self) -> Self:
        if both := set(map(str.casefold, self.allow)) & set(map(str.casefold, self.deny)):
            raise ValueError(f"{listed(sorted(both))} cannot be in both allow and deny")
        return self


class LengthRule(Rule):
    """In words. An end that is not set is that of the encoder's training sentences."""

    shortest: Length | None = None
    longest: Length | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.shortest and self.longest and self.shortest > self.longest:
            raise ValueError(f"shortest ({self.shortest}) is more than longest ({self.longest})")
        return self


class FragmentsRule(Rule):
    need_verb: StrictBool = True
    continuations: StrictBool = False
    """Allow sentences that lean on an earlier one: "But he left." or "I hope she will."."""


class PunctuationRule(Rule):
    marks_per_word: Amount = 0.25
    """Commas, colons, brackets and pairs of quotes. One such mark is always allowed."""
    dashes: StrictBool = False
    quotes: StrictBool = False
    colons: StrictBool = False
    """Semicolons too."""
    brackets: StrictBool = False


class MarkupRule(Rule):
    digits: Count = 0
    """The most in a sentence."""


class RareWordsRule(ListRule):
    zipf: Amount | None = None
    """The lowest frequency of a word. By default 2.2 in English, and 1 (listed at all) in other languages."""


class NamesRule(ListRule):
    unfamiliar: StrictBool = True
    """Also reject any capitalised word that is not a well-known place, language, day, month or the like."""
    use_model: StrictBool = True
    model: Name | None = None
    probability: Share = 0.8


class GuardRule(Rule):
    fluency: Share = 0.75
    distance: Share = 0.99
    """Both are quantiles of the training sentences."""
    caution: Amount = 1.0
    """Standard deviations of disagreement to subtract."""


class VarietyRule(Rule):
    shared_words: Share = 0.6
    opening_share: Share = 0.04
    meaning: Share = 0.8
    meaning_model: Name | None = None


class ScreeningRules(_Settings):
    """One table for each rule. docs/screening.md describes them."""

    length: LengthRule = LengthRule()
    training: Rule = Rule()
    markup: MarkupRule = MarkupRule()
    fragments: FragmentsRule = FragmentsRule()
    punctuation: PunctuationRule = PunctuationRule()
    offensive: ListRule = ListRule()
    sensitive: ListRule = ListRule()
    dialect: ListRule = ListRule()
    names: NamesRule = NamesRule()
    other_languages: ListRule = ListRule()
    spelling: ListRule = ListRule()
    rare_words: RareWordsRule = RareWordsRule()
    guard: GuardRule = GuardRule()
    variety: VarietyRule = VarietyRule()


def read_rules(path: str | Path) -> ScreeningRules:
    """The default rules, with the changes that a TOML file makes."""
    try:
        return ScreeningRules.model_validate(load_toml(Path(path)))
    except ValidationError as error:
        raise StimdriveError(f"{path}: {_explain(error.errors()[0])}") from None


def _explain(error: Mapping[str, Any]) -> str:
    table, *keys = error["loc"]
    if table not in ScreeningRules.model_fields:
        return f"{quoted(table)} is not a rule. The tables are: {', '.join(ScreeningRules.model_fields)}."
    if error["type"] == "value_error":
        return f"in [{table}], {error['ctx']['error']}."
    if not keys:
        return f"{table} must be a table. Write [{table}] on a line, and its settings below it."
    if error["type"] == "extra_forbidden":
        settings = type(ScreeningRules.model_fields[table].default).model_fields
        return f"[{table}] has no setting {quoted(keys[0])}. It has: {', '.join(settings)}."
    cause = {
        "tuple_type": 'should be a list, such as ["one", "another"]',
        "bool_type": "should be true or false, without quotes",
        "string_pattern_mismatch": "should hold words",
    }.get(error["type"], error["msg"].removeprefix("Input ").removeprefix("String "))
    return f"in [{table}], {keys[0]} {cause}, but has {error['input']!r}."
