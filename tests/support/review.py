"""Alerts with signatures, as inference sends them."""

from dataclasses import replace

from oddframe.models.perception.similarity import Descriptor
from oddframe.service.bus.messages import Signature
from support.api import event

BICYCLE = Descriptor("speed", 0.3, 0.6, 0.1, 1.1, 0.06, gait=-2.4, across=1, classes=("bicycle",))
CART = replace(BICYCLE, x=0.7, y=0.7, size=0.18, aspect=1.9, across=-1, classes=("vehicle",))


def seen(id, *glimpses, view="view", whole=True, version=1, **fields):
    signature = Signature(version=version, view=view, glimpses=glimpses, whole=whole)
    return event(id, **fields).model_copy(update={"signature": signature})


def judge(api, id, value="false_alarm", **fields):
    reply = api.http.put(f"/api/v1/alerts/{id}/verdict", json={"value": value, **fields})
    assert reply.status_code == 200, reply.text
    return reply.json()
