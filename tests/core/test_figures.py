import pytest

from mindpace.core.speakable import speakable

READINGS = {
    # Counts
    "12,045": "twelve thousand forty-five",
    "0.75 and .5": "zero point seven five and point five",
    "-8": "minus eight",
    "the 22nd": "the twenty-second",
    "3.2 billion": "three point two billion",
    "40k": "forty thousand",
    "~30": "about thirty",
    "a 6-year-old": "a six-year-old",
    # Money
    "$1": "one dollar",
    "$2,300.05": "two thousand three hundred dollars and five cents",
    "£1.01": "one pound and one penny",
    "€0.50": "fifty cents",
    "$4.00": "four dollars",
    "$0.004": "zero point zero zero four dollars",
    "¥900": "nine hundred yen",
    "20 €": "twenty euros",
    "**$1.5** million": "one point five million dollars",
    "$20k": "twenty thousand dollars",
    "$5-10": "five to ten dollars",
    "$5 - $10": "five dollars to ten dollars",
    "$19.99/month": "nineteen dollars and ninety-nine cents per month",
    "$3/kg": "three dollars per kilogram",
    # Dates and times
    "June 9, 2021": "June ninth, twenty twenty-one",
    "2021-06-09": "June ninth, twenty twenty-one",
    "6/9/2021": "June ninth, twenty twenty-one",
    "25/12/2021": "December twenty-fifth, twenty twenty-one",
    "on the 9th June": "on the ninth of June",
    "Oct. 1-3": "October first to third",
    "May 1905": "May nineteen oh five",
    "It was in March. 3 came.": "It was in March. three came.",
    "in 1066": "in ten sixty-six",
    "1234 apples": "one thousand two hundred thirty-four apples",
    "1914–1918": "nineteen fourteen to nineteen eighteen",
    "the 1970s and '80s": "the nineteen seventies and eighties",
    "7:05": "seven oh five",
    "10:00": "ten o'clock",
    "10:00 a.m.": "ten A-M.",
    "9:00-17:30": "nine o'clock to seventeen thirty",
    "10 AM - 5 PM": "ten A-M to five P-M",
    "9-11pm": "nine to eleven P-M",
    # Measures, ranges and fractions
    "1 km": "one kilometer",
    "1850 kg": "one thousand eight hundred fifty kilograms",
    "-4°C": "minus four degrees Celsius",
    "72° F.": "seventy-two degrees Fahrenheit.",
    "80 km/h": "eighty kilometers per hour",
    "12 m²": "twelve square meters",
    "10-12.5%": "ten to twelve point five percent",
    "15 - 20 minutes": "fifteen to twenty minutes",
    "500-1000": "five hundred to one thousand",
    "2/3": "two thirds",
    "1 1/2 tsp": "one and a half teaspoons",
    "2¾": "two and three quarters",
    "16:9": "sixteen to nine",
    # Codes
    "v2.10.1": "version two point ten point one",
    "007": "zero zero seven",
    "call 911": "call nine one one",
    "555-0142": "five five five, zero one four two",
    "(202) 555-0142": "two zero two, five five five, zero one four two",
    "+44 20 7946 0958": "plus four four, two zero, seven nine four six, zero nine five eight",
    # Arithmetic
    "2 + 2 = 4": "two plus two equals four",
    "3-10=-7": "three minus ten equals minus seven",
    "10 - 3": "ten minus three",
    "6*7 and 6 * 7": "six times seven and six times seven",
    "8 / 2": "eight divided by two",
    "1999 × 2": "one thousand nine hundred ninety-nine times two",
    "5^2 and 2^10": "five squared and two to the power of ten",
    "5 > 3": "five is greater than three",
}


@pytest.mark.parametrize("written, spoken", READINGS.items())
def test_figures_are_read_as_a_person_would(written, spoken):
    assert speakable(written) == spoken
