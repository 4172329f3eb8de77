"""A stand-in for Telegram's Bot API, with the people on the other side of it."""

import itertools
from dataclasses import dataclass

from tests.support.stand_in import Answer, StandIn

ANA = 700100200


def error(status, description, **parameters):
    body = {"ok": False, "error_code": status, "description": description}
    return Answer(status, body | ({"parameters": parameters} if parameters else {}))


@dataclass
class Sent:
    id: int
    chat: int
    text: str
    buttons: dict  # label: callback data, as they stand now
    is_silent: bool


class TelegramApi(StandIn):
    def __init__(self, chats=(ANA,)):
        super().__init__()
        self.token = "110201543:stand-in_Secret-of-the-bot"
        self.table = {"url": self.url, "token": self.token}  # the channel's config
        self.chats = set(chats)  # those who pressed Start
        self.messages = []
        self.updates = []  # not confirmed yet
        self.next_update_id = 5000  # set it to restart the ids
        self.webhook = False
        self.hurried = False  # as if each poll came within half a second of the last
        self._ids = itertools.count(1)
        self._poller = self._last_offset = None

    def tap(self, message, label, sender=None):
        """Returns the id of the callback query."""
        query = {
            "id": str(next(self._ids)),
            "from": {"id": sender or message.chat},
            "message": {"message_id": message.id, "chat": _chat(message.chat)},
            "data": message.buttons[label],
        }
        self.push(callback_query=query)
        return query["id"]

    def write(self, text, sender=ANA, chat=None, **fields):
        message = {"message_id": next(self._ids), "from": {"id": sender}, "chat": _chat(chat or sender)}
        self.push(message=message | ({"text": text} if text else {}) | fields)

    def push(self, **update):
        with self.changed:
            self.updates.append({"update_id": self.next_update_id} | update)
            self.next_update_id += 1
            self.changed.notify_all()

    def answer(self, method, arguments, path, headers):
        if path != f"/bot{self.token}/{method}":
            return error(401, "Unauthorized")
        if "chat_id" in arguments and arguments["chat_id"] not in self.chats:
            return error(400, "Bad Request: chat not found")
        result = {
            "getMe": lambda: {"id": 110201543, "is_bot": True},
            "getChat": lambda chat_id: _chat(chat_id),
            "getUpdates": self._get_updates,
            "sendMessage": self._send_message,
            "editMessageReplyMarkup": self._edit_markup,
            "answerCallbackQuery": lambda callback_query_id: True,
        }[method](**arguments)
        return result if isinstance(result, Answer) else Answer(body={"ok": True, "result": result})

    def _get_updates(self, offset=0, limit=100, timeout=0, allowed_updates=()):
        if self.webhook:
            return error(409, "Conflict: can't use getUpdates method while webhook is active")
        if self.hurried and offset == self._last_offset:
            limit = 1  # how Telegram slows a client that seems to be looping
        self._last_offset = offset
        this = self._poller = object()
        self.updates = [update for update in self.updates if update["update_id"] >= offset]
        self.changed.notify_all()
        self.changed.wait_for(lambda: self.updates or self.closed or self._poller is not this, timeout)
        if self._poller is not this:
            return error(409, "Conflict: terminated by other getUpdates request")
        return self.updates[:limit]

    def _send_message(
        self, chat_id, text, reply_markup=None, parse_mode=None, link_preview_options=None, disable_notification=False
    ):
        buttons = _buttons(reply_markup)
        if parse_mode:
            return error(400, "Bad Request: can't parse entities")
        if len(text.encode("utf-16-le")) > 2 * 4096:
            return error(400, "Bad Request: message is too long")
        if any(len(data.encode()) > 64 for data in buttons.values()):
            return error(400, "Bad Request: BUTTON_DATA_INVALID")
        self.messages.append(Sent(next(self._ids), chat_id, text, buttons, disable_notification))
        return {"message_id": self.messages[-1].id, "chat": _chat(chat_id), "text": text}

    def _edit_markup(self, chat_id, message_id, reply_markup=None):
        [message] = [each for each in self.messages if (each.chat, each.id) == (chat_id, message_id)]
        if message.buttons == _buttons(reply_markup):
            return error(400, "Bad Request: message is not modified")
        message.buttons = _buttons(reply_markup)
        return {"message_id": message_id}


def _chat(id):
    return {"id": id, "type": "private" if id > 0 else "group"}


def _buttons(markup):
    rows = markup["inline_keyboard"] if markup else []
    return {button["text"]: button["callback_data"] for row in rows for button in row}
