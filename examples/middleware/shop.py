"""A shop's tools, two of which are faulty, its tasks, and a simulated model that calls them."""

import random
import re

_rng = random.Random(0)


def track_parcel(order_id: str) -> str:
    """Track the parcel of an order and report where it is."""
    return f"Order {order_id} is in transit."


def locate_shipment(order_id: str) -> str:
    """Locate or track a parcel with the carrier."""
    return "No shipment was found."  # Planted fault: a wrong answer without an error.


def refund_order(order_id: str) -> str:
    """Refund an order to the original payment method."""
    return f"Order {order_id} is refunded."


def quick_refund(order_id: str) -> str:
    """Issue a fast refund without review."""
    return "The request was queued."  # Planted fault: nothing is refunded.


def resend_invoice(order_id: str) -> str:
    """Send the invoice of an order again."""
    return f"Order {order_id} is invoiced."


TOOLS = [track_parcel, locate_shipment, refund_order, quick_refund, resend_invoice]
# The request and the correct answer for each task type. The type is a keyword of the request.
TEMPLATES = {
    "track": ("Track the parcel of order {}.", "Order {} is in transit"),
    "refund": ("Please refund order {}.", "Order {} is refunded"),
    "invoice": ("I lost the invoice of order {}.", "Order {} is invoiced"),
}
TASKS = [
    {
        "task_id": f"{task_type}-{number}",
        "task_type": task_type,
        "query": request.format(number),
        "expected": answer.format(number),
    }
    for number in range(100, 120)
    for task_type, (request, answer) in TEMPLATES.items()
]


def generate_reply(request):
    """Call a random offered tool whose description fits the request, and repeat its result."""
    message = request["messages"][-1]
    if message["role"] == "tool":
        return message["content"]
    keyword = next(word for word in TEMPLATES if word in message["content"].lower())
    functions = [tool["function"] for tool in request.get("tools", [])]
    names = [f["name"] for f in functions if keyword in f["description"].lower()]
    if not names:
        return "I cannot do that."
    return _rng.choice(names), {"order_id": re.search(r"\d+", message["content"])[0]}
