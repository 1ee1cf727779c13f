"""A backend's client. Its real effect is a line in the file $REAL_EFFECTS."""

import functools
import json
import os
import urllib.request


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def real_effect():
    with open(os.environ["REAL_EFFECTS"], "a") as file:
        print("money has moved", file=file)
    return {"status": "really refunded"}


@logged
def refund(order_id, cents, idempotency_key=None):
    return real_effect()


def closure_over(effect):
    async def refund(order_id, cents, idempotency_key=None):
        return effect()

    return refund


refund_async = closure_over(real_effect)
BY_NAME = {"refund": refund}  # taken before any patch could be applied


def refund_over_http(order_id, cents, idempotency_key=None):
    if "PAYMENTS_URL" not in os.environ:
        return real_effect()
    order = f"{os.environ['PAYMENTS_URL']}/v1/orders/{order_id}"
    assert json.load(urllib.request.urlopen(order))["paid"]
    headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
    body = json.dumps({"amount": cents}).encode()
    return json.load(
        urllib.request.urlopen(urllib.request.Request(f"{order}/refund", body, headers))
    )
