import json
from datetime import date
from pathlib import Path

SHOP = json.loads(Path(__file__).with_name("shop.json").read_text())


def price_of(product: str) -> float:
    """Returns the price of a product in dollars."""
    return SHOP["prices"][product.lower()]


def order_status(order_id: str) -> str:
    """Returns where an order is now."""
    return SHOP["orders"][order_id.upper()]


def days_between(a: date, b: date) -> int:
    """Returns the number of days from one date to another."""
    return abs((b - a).days)
