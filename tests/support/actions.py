"""Prepares requests as the daemon does: what is sent has been through the journal."""

import msgspec

from devices.contract import Request


def journalled(request):
    return msgspec.json.decode(msgspec.json.encode(request), type=Request)


def prepared(action, contract="one_shot", id="i-1", variables=None, **params):
    return journalled(action.prepare(id, contract, {"id": id, "params": params} | (variables or {})))
