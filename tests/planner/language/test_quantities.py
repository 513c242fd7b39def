import pytest

from nuplan_mdiff_planner.language.quantities import find_quantities

KMH, MPH = 1 / 3.6, 0.44704
SPEEDS = {
    "40km/h.": 40 * KMH,
    "forty-five miles an hour": 45 * MPH,
    "a hundred and ten kph": 110 * KMH,
    "do one twenty": 120 * KMH,
    "one-oh-five kph": 105 * KMH,
    "ten more miles per hour": 10 * MPH,
    "30 MPH": 30 * MPH,
    "12.5 metres a second": 12.5,
    "fünfundvierzig Stundenkilometer": 45 * KMH,
    "a ciento veinte por hora": 120 * KMH,
    "时速一百二": 120 * KMH,
    "每小时三十英里": 30 * MPH,
    "時速百二十キロ": 120 * KMH,
    "秒速10メートル": 10,
    "\N{FULLWIDTH DIGIT THREE}\N{FULLWIDTH DIGIT ZERO}キロで": 30 * KMH,
}
METRES = {
    "a hundred feet": 30.48,
    "30 extra feet": 9.144,
    "1,000 ft": 304.8,
    "treinta y cinco metros": 35,
    "veintiún metros": 21,
    "two car lengths": 10,
    "五十米": 50,
}
SECONDS = {
    "a two-second gap": 2,
    "one point five seconds": 1.5,
    "two and a half seconds": 2.5,
    "half a second": 0.5,
    "a second and a half": 1.5,
    "four full seconds": 4,
    "segundo y medio": 1.5,
    "1,5 Sekunden": 1.5,
    "zweieinhalb Sekunden": 2.5,
    "eine Sekunde": 1,
    "dos segundos y medio": 2.5,
    "两秒半": 2.5,
}


@pytest.mark.parametrize(("kind", "values"), [("speed", SPEEDS), ("metres", METRES), ("seconds", SECONDS)])
def test_numbers_come_in_si_units(kind: str, values: dict[str, float]) -> None:
    found = {text: [getattr(quantity, kind) for quantity in find_quantities(text)[1]] for text in values}
    assert found == {text: [pytest.approx(value, abs=1e-3)] for text, value in values.items()}


@pytest.mark.parametrize(
    "text", ["that one, at once", "the second exit", "gib acht", "慢一点,十分小心", "the 5:15", "the a40"]
)
def test_ordinary_words_are_left_alone(text: str) -> None:
    assert find_quantities(text) == (text, [])


def test_each_quantity_points_at_its_stand_in() -> None:
    text, (speed, gap) = find_quantities("Go seventy mph and stay 100 ft back")
    assert text == "go 50 km/h and stay 20 m back"
    assert (speed.position, gap.position) == (text.index("50"), text.index("20"))
