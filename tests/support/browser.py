"""Opening a page in Chromium, through its DevTools pipe."""

import json
import os
import select
import shutil
import signal
import subprocess
from dataclasses import dataclass

import pytest

_SECONDS = 120
_FLAGS = (
    "--headless",
    "--no-sandbox",  # which needs privileges that CI containers lack
    "--disable-gpu",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
)
_COMPLAINTS = ("Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled")


@dataclass
class Visit:
    requests: list
    complaints: list
    answer: object


class Browser:
    def __init__(self, profile):
        program = next(
            filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
        )
        if not program:
            pytest.skip("needs chromium on the PATH")
        # Chromium reads commands from descriptor 3, and answers on 4.
        command = [
            "sh",
            "-c",
            'exec "$@" 3<&0 4>&1 >/dev/null',
            "sh",
            program,
            *_FLAGS,
            f"--user-data-dir={profile}",
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(command, bufsize=0, start_new_session=True, **pipes)
        self._received, self._events, self._sent = b"", [], 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._process:
            os.killpg(self._process.pid, signal.SIGKILL)

    def visit(self, path, expression="null"):
        """Load the file, and evaluate the expression in it."""
        target = self._call("Target.createTarget", url="about:blank")
        session = self._call("Target.attachToTarget", flatten=True, **target)["sessionId"]
        for domain in ("Page", "Network", "Log", "Runtime"):
            self._call(f"{domain}.enable", session)
        self._events.clear()
        self._call("Page.navigate", session, url=path.as_uri())
        while not any(event["method"] == "Page.loadEventFired" for event in self._events):
            self._receive()
        answer = self._call("Runtime.evaluate", session, expression=expression, returnByValue=True)
        sent = [event["params"] for event in self._events if event["method"] == "Network.requestWillBeSent"]
        urls = [entry["request"]["url"] for entry in sent]
        return Visit(
            requests=[url for url in urls if url != path.as_uri() and not url.startswith("data:")],
            complaints=[event["params"] for event in self._events if event["method"] in _COMPLAINTS],
            answer=answer["result"].get("value"),
        )

    def _call(self, method, session=None, **parameters):
        self._sent += 1
        message = {"id": self._sent, "method": method, "params": parameters}
        self._process.stdin.write(
            json.dumps(message | ({"sessionId": session} if session else {})).encode() + b"\0"
        )
        while (reply := self._receive()).get("id") != self._sent:
            pass
        assert "result" in reply, reply
        return reply["result"]

    def _receive(self):
        while b"\0" not in self._received:
            assert select.select([self._process.stdout], [], [], _SECONDS)[0], "chromium does not answer"
            data = self._process.stdout.read(1 << 16)
            assert data, "chromium ended"
            self._received += data
        text, _, self._received = self._received.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self._events.append(message)
        return message
