from typing import Literal

METRIC = {"miles": 1.609344, "feet": 0.3048, "pounds": 0.45359237, "gallons": 3.785411784}


def convert(amount: float, unit: Literal["miles", "feet", "pounds", "gallons"]) -> float:
    """Converts to kilometres, metres, kilograms or litres.

    Examples:
        The race is 26 miles long, or [Convert(26, miles)] 41.8 kilometres.
        A sack of 50 pounds weighs [Convert(50, pounds)] 22.7 kilograms.
    """
    return round(amount * METRIC[unit], 1)
