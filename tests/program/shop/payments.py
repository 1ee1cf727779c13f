"""A backend's client. Its real effect is a request to $REAL_URL, or a line in $REAL_EFFECTS."""

import functools
import json
import os
import sys
import urllib.parse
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
    order = f"{os.environ.get('PAYMENTS_URL') or os.environ['REAL_URL']}/v1/orders/{order_id}"
    if "urljoin" in sys.argv:
        order = urllib.parse.urljoin(order, f"/v1/orders/{order_id}")
    assert json.load(urllib.request.urlopen(order))["paid"]
    in_body = "key-in-body" in sys.argv
    headers = {} if in_body else {"Idempotency-Key": idempotency_key}
    body = json.dumps({"amount": cents, "idempotencyKey": idempotency_key * in_body}).encode()
    request = urllib.request.Request(f"{order}/refund", body, headers)
    timeout = 4.5 if "impatient" in sys.argv else None
    return json.load(urllib.request.urlopen(request, timeout=timeout))
