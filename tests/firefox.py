"""Drive an ordinary Firefox over WebDriver BiDi. Playwright needs a patched build, which no distribution ships."""

import json
import subprocess
import time
from contextlib import contextmanager

from websockets.sync.client import connect

PATIENCE_S = 60


class Tab:
    """`errors` collects the page's script errors."""

    def __init__(self, socket):
        self._socket, self.errors = socket, []
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self._context = self._send("browsingContext.create", type="tab")["context"]

    def _send(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(PATIENCE_S)))["type"] == "event":
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def command(self, method, **params):
        return self._send(method, context=self._context, **params)

    def evaluate(self, expression):
        """The value of a JavaScript expression, which may be a promise."""
        script = f"Promise.resolve({expression}).then((value) => JSON.stringify(value ?? null))"
        answer = self._send("script.evaluate", expression=script, target={"context": self._context}, awaitPromise=True)
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return json.loads(answer["result"]["value"])

    def wait_for(self, expression, expected):
        deadline = time.monotonic() + PATIENCE_S
        while (found := self.evaluate(expression)) != expected:
            assert time.monotonic() < deadline, f"{expression} is {found!r}, not {expected!r}"
            time.sleep(0.05)

    def click(self, selector):
        """Click with the mouse, in the middle of the element."""
        node = f"document.querySelector({json.dumps(selector)})"
        box = self.evaluate(f"({node}.scrollIntoView({{block: 'center'}}), {node}.getBoundingClientRect())")
        middle = {"x": round(box["x"] + box["width"] / 2), "y": round(box["y"] + box["height"] / 2)}
        steps = [{"type": "pointerMove", **middle}, *({"type": f"pointer{way}", "button": 0} for way in ("Down", "Up"))]
        self.command("input.performActions", actions=[{"type": "pointer", "id": "mouse", "actions": steps}])

    def type(self, text):
        steps = [{"type": f"key{way}", "value": key} for key in text for way in ("Down", "Up")]
        self.command("input.performActions", actions=[{"type": "key", "id": "keyboard", "actions": steps}])


@contextmanager
def firefox_tab(program, profile):
    """A tab of a headless Firefox that uses the empty folder `profile`."""
    arguments = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(line.split()[-1] for line in process.stderr if "WebDriver BiDi listening on" in line)
            with connect(f"{address}/session", proxy=None, max_size=None) as socket:
                yield Tab(socket)
        finally:
            process.terminate()
