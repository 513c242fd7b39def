"""Finds the numbers in a text, with their units. The network only decides which of them are orders."""

import re
import unicodedata
from typing import NamedTuple, Optional

from scipy import constants

from .numerals import with_digits
from .request import CAR_LENGTH


class Quantity(NamedTuple):
    """A number in each SI unit that it could stand for."""

    position: int  # of its stand-in, in the rewritten text
    speed: Optional[float] = None
    metres: Optional[float] = None
    seconds: Optional[float] = None


class _Unit(NamedTuple):
    spellings: str
    stand_in: str  # the network sees one number for each kind of unit, so it cannot learn values by heart
    speed: Optional[float] = None
    metres: Optional[float] = None
    seconds: Optional[float] = None


_KILOMETRES = r"(?:kms?|kilom[eé]t(?:er[sn]?|res?)|kil[oó]metros?|公里|千米|キロメートル|キロ)"
_MILES = r"(?:miles?|mi|meilen?|millas?|英里|マイル)"
_METRES = r"(?:m|met(?:er[sn]?|res?|ros?)|mts?|米|公尺|メートル|メーター)"
_FEET = r"(?:ft|feet|foot|fu(?:ß|ss)|pies?|英尺|フィート)"
_SECONDS = r"(?:s|secs?|seconds?|sek|sekunden?|seg|segundos?|秒[钟鐘間]?)"
_PER = r" ?(?:/|per|an?|each|pro|die|in der|por|a la|la|每|毎) ?"
_PER_HOUR = rf"{_PER}(?:h|hr|hour|stunde|std|hora|小时|小時|時)"
_SPEED, _DISTANCE = "50 km/h", "20 m"
_UNITS = (
    _Unit(rf"{_KILOMETRES}{_PER_HOUR}|km ?h|km?ph|stundenkilometern?|sachen|迈|邁|码|碼", _SPEED, constants.kmh),
    _Unit(rf"{_MILES}{_PER_HOUR}|mph|m\.p\.h", _SPEED, constants.mph),
    _Unit(rf"{_METRES}{_PER}{_SECONDS}|mps", _SPEED, 1.0),
    _Unit(rf"{_FEET}{_PER}{_SECONDS}", _SPEED, constants.foot),
    _Unit(_PER_HOUR.lstrip(" ?"), _SPEED, constants.kmh),
    # People leave out "per hour".
    _Unit(rf"{_KILOMETRES}|ks?|klicks|clicks", "50 km", constants.kmh),
    _Unit(_MILES, "50 km", constants.mph),
    _Unit(_METRES, _DISTANCE, metres=1.0),
    _Unit(_FEET, _DISTANCE, metres=constants.foot),
    _Unit("yards?|yds?|yardas?", _DISTANCE, metres=constants.yard),
    _Unit("car[ -]?lengths?|(?:auto|wagen|fahrzeug)längen?|[个個]车[身位]|台分", _DISTANCE, metres=CAR_LENGTH),
    _Unit(_SECONDS, "2 s", seconds=1.0),
)
# Of km/h and mph, the first is the slower reading.
_NO_UNIT = _Unit("", "50", speed=constants.kmh, metres=1.0)
_SMALLEST_WITHOUT_UNIT = 5

_HALF = r"(?: and a half| y medio|半)"
_ANY_UNIT = "|".join(f"(?P<unit{index}>{unit.spellings})" for index, unit in enumerate(_UNITS))
_ADJECTIVE = r"(?: (?:(?P<more>more|extra|weitere)|full|whole|volle))"  # "ten more feet"
_UNIT = rf"(?P<half>{_HALF})?{_ADJECTIVE}?[ -]?(?:{_ANY_UNIT})(?![a-zäöüßáéíóúñ])(?P<late_half>{_HALF})?"
_QUANTITY = re.compile(
    r"(?:(?P<hourly>(?:[时時]速|每小[时時]|毎時) ?)|(?P<each_second>(?:秒速|每秒|毎秒) ?))?"
    rf"(?<![a-z0-9:])(?P<number>[0-9]+(?:,[0-9]{{3}})*(?:[.,][0-9]+)?|(?<![^ ])\.[0-9]+)(?:{_UNIT}|(?![a-z0-9:]))"
)
_unit_at = re.compile(_UNIT).match


def find_quantities(text: str) -> tuple[str, list[Quantity]]:
    """The text in lower case with a stand-in for each quantity, and the quantities."""
    text = unicodedata.normalize("NFKC", text).lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    text = with_digits(" ".join(text.split()), _unit_at)
    rewritten, done, quantities = "", 0, []
    for match in _QUANTITY.finditer(text):
        number = float(re.sub(r",(?=[0-9]{3})", "", match["number"]).replace(",", "."))
        number += 0.5 * bool(match["half"] or match["late_half"])
        unit = next((unit for index, unit in enumerate(_UNITS) if match[f"unit{index}"]), _NO_UNIT)
        if match["each_second"]:
            unit = _Unit("", _SPEED, unit.metres)
        elif match["hourly"]:
            unit = _Unit("", _SPEED, unit.speed)
        if unit is _NO_UNIT and number < _SMALLEST_WITHOUT_UNIT:
            continue
        rewritten += text[done : match.start()]
        factors = (unit.speed, unit.metres, unit.seconds)
        quantities.append(Quantity(len(rewritten), *(factor and round(number * factor, 3) for factor in factors)))
        rewritten += unit.stand_in + (f" {match['more']}" if match["more"] else "")
        done = match.end()
    return rewritten + text[done:], quantities
