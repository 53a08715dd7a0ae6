"""A visitor without a browser: it speaks Streamlit's websocket protocol to a real server."""

import json
import time
from contextlib import contextmanager

from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect

from lrviz.formats import link, read

_POLLS_WITHIN_SECONDS = 10  # a slower fragment is not waiting for a trace


@contextmanager
def visiting(url, workspace, patience=120):
    address = f"ws{url.removeprefix('http')}_stcore/stream"
    with connect(address, subprotocols=["streamlit"], max_size=None, proxy=None) as socket:
        yield Visitor(socket, f"{link.PARAMETER}={link.to_token(workspace)}", patience)


class Visitor:
    def __init__(self, socket, query, patience):
        self._socket, self._query, self._patience = socket, query, patience
        self._tabs, self._tab_labels = None, []
        self._elements, self._poll = {}, None
        self.errors = []
        self.figures = []  # of the main chart, since the last edit
        self._edited_at = time.monotonic()
        self._rerun()

    @property
    def workspace(self):
        """What the address holds."""
        return read(f"http://127.0.0.1/?{self._query}")

    @property
    def text(self):
        texts = (each.markdown.body for each in self._elements.values())
        return "\n".join(filter(None, texts)).replace("\\", "")

    def type(self, label, text):
        inputs = (each.text_input for each in self._elements.values())
        field = next(each for each in inputs if each.label == label)
        self.figures, self._edited_at = [], time.monotonic()
        return self._rerun(widget_states={"widgets": [{"id": field.id, "string_value": text}]})

    def open_tab(self, name):
        self._edited_at = time.monotonic()
        label = next(each for each in self._tab_labels if each.startswith(name))
        return self._rerun(widget_states={"widgets": [{"id": self._tabs, "string_value": label}]})

    def until(self, words):
        while words not in self.text:
            self.poll()
        return self

    def poll(self):
        """Asks for news, as a browser does while something is being traced."""
        assert self._poll, f"the page has come to rest: {self.text}"
        assert time.monotonic() < self._edited_at + self._patience, self.text
        time.sleep(self._poll.interval)
        self._rerun(fragment_id=self._poll.fragment_id, is_auto_rerun=True)

    def _rerun(self, **state):
        request = BackMsg(rerun_script={"query_string": self._query, **state})
        self._socket.send(request.SerializeToString())
        while True:
            message = ForwardMsg.FromString(self._socket.recv(self._patience))
            match message.WhichOneof("type"):
                case "new_session" if not message.metadata.run.fragment_ids:
                    self._elements, self._poll = {}, None
                case "delta" if message.delta.HasField("new_element"):
                    self._take(tuple(message.metadata.delta_path), message.delta.new_element)
                case "delta" if message.delta.add_block.HasField("tab_container"):
                    self._tabs, self._tab_labels = message.delta.add_block.tab_container.id, []
                case "delta" if message.delta.add_block.HasField("tab"):
                    self._tab_labels.append(message.delta.add_block.tab.label)
                case "page_info_changed":
                    self._query = message.page_info_changed.query_string
                case "auto_rerun" if message.auto_rerun.interval < _POLLS_WITHIN_SECONDS:
                    self._poll = message.auto_rerun
                case "script_finished" if (
                    message.script_finished != message.FINISHED_EARLY_FOR_RERUN
                ):
                    return self

    def _take(self, place, element):
        self._elements[place] = element
        if element.HasField("exception") or element.alert.format == element.alert.ERROR:
            self.errors.append(str(element))
        elif element.bidi_component.id.endswith("-rates"):
            chart = element.bidi_component
            self.figures.append(json.loads(chart.json)[0])
