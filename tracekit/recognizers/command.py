"""`command:PROGRAM ARGS`: a recognizer in any programming language, run over its standard input and output.

Each request is a line of JSON, and gets one line in answer before the next is sent:

    {"type": "reset", "language": "en"}          {"ready": true}
    {"type": "audio", "bytes": 9600} and the PCM  {"text": "the turn so far"}
    {"type": "finish"}                           {"final": "The whole turn."}

Each answer has its own key, so that an extra line of output is noticed and cannot shift the partials' times.
"""

import json
import os
import queue
import shlex
import shutil
import subprocess
import tempfile
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tracekit.audio.decoding import to_pcm
from tracekit.defaults import MAX_LINE_CHARS
from tracekit.errors import TracekitError
from tracekit.recognizers.base import RecognizerSpec, RecognizerUnusable, ReplaySettings
from tracekit.util.files import quick_digest
from tracekit.util.processes import kill_children

TIMEOUT_S = 60
MESSAGE_BYTES = 400


def _exchange(process: "subprocess.Popen[bytes]", request: bytes, answers: "queue.SimpleQueue[bytes]") -> None:
    assert process.stdin and process.stdout
    with suppress(OSError, ValueError):  # A program that is gone may still have left an answer.
        process.stdin.write(request)
        process.stdin.flush()
    answers.put(process.stdout.readline(MAX_LINE_CHARS))


class CommandRecognizer:
    """The program starts once and serves turn after turn. After a failure the next turn starts it again."""

    def __init__(self, words: list[str], timeout_s: float, worker: int = 0, threads: int = 1) -> None:
        self._words, self._timeout_s = words, timeout_s
        self._process: subprocess.Popen[bytes] | None = None
        self.stable_text: str | None = None

    def reset(self, language: str | None) -> None:
        if self._process and self._process.poll() is not None:
            self._stop()
        if self._process is None:
            self._errors = tempfile.TemporaryFile()  # noqa: SIM115  A pipe would fill up and stall the program.
            try:
                self._process = subprocess.Popen(
                    self._words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors
                )
            except OSError as error:
                raise RecognizerUnusable(f"Cannot run {self._words[0]}: {error.strerror}.") from None
        self.stable_text = None
        self._ask({"type": "reset", "language": language}, "ready")

    def feed(self, samples: np.ndarray) -> str | None:
        answer = self._ask({"type": "audio", "bytes": 2 * len(samples)}, "text", to_pcm(samples))
        self.stable_text = answer.get("stable_text", self.stable_text)
        return answer["text"]

    def finish(self) -> str:
        return self._ask({"type": "finish"}, "final")["final"]

    def _ask(self, request: dict[str, Any], key: str, pcm: bytes = b"") -> dict[str, Any]:
        """Send a request, and return the answer, which must have `key`."""
        answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        # A thread lets the timeout cover the write too, which also blocks if the program hangs.
        arguments = (self._process, json.dumps(request).encode() + b"\n" + pcm, answers)
        threading.Thread(target=_exchange, args=arguments, daemon=True).start()
        try:
            line = answers.get(timeout=self._timeout_s)
        except queue.Empty:
            raise self._failure(f"gave no answer to {request['type']} in {self._timeout_s:g} s") from None
        if not line:
            raise self._failure(self._describe_exit())
        with suppress(ValueError, RecursionError):
            if isinstance(answer := json.loads(line), dict):
                if answer.get("error"):
                    raise self._failure(f"reported {str(answer['error'])[:MESSAGE_BYTES]!r}")
                if key in answer:
                    return answer
        shown = line[:120].decode(errors="replace").strip()
        raise self._failure(f'answered {request["type"]} with {shown!r} in place of {{"{key}": ...}}')

    def _describe_exit(self) -> str:
        assert self._process
        try:
            code = self._process.wait(2)
        except subprocess.TimeoutExpired:
            return "closed its output"
        return f"was killed by signal {-code}" if code < 0 else f"ended with exit code {code}"

    def _failure(self, what: str) -> TracekitError:
        message = self._stop()
        return TracekitError(f"{self._words[0]} {what}." + (f" It said: {message}" if message else ""))

    def _stop(self) -> str:
        """End the program, and return the last of what it wrote to standard error."""
        process, self._process = self._process, None
        assert process
        if process.poll() is None:
            kill_children(process.pid)
            process.kill()
            process.wait()
        with self._errors as errors:
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - MESSAGE_BYTES))
            return " ".join(errors.read().decode(errors="replace").split())


def split_command(line: str, windows: bool = os.name == "nt") -> list[str]:
    """A command line's words, without their quotes. On Windows, backslashes and apostrophes belong to paths."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if windows:
        lexer.escape, lexer.quotes = "", '"'
    return list(lexer)


def make_spec(settings: ReplaySettings) -> RecognizerSpec:
    try:
        words = split_command(settings.recognizer.partition(":")[2])
    except ValueError as error:
        raise TracekitError(f"Cannot read the command {settings.recognizer!r}: {error}.") from None
    if not shutil.which(words[0]):
        raise TracekitError(f"No program {words[0]!r} can be run. Give a path, such as ./{Path(words[0]).name}.")
    timeout_s = settings.options.get("timeout_s", TIMEOUT_S)
    if set(settings.options) - {"timeout_s"} or not isinstance(timeout_s, int | float) or not 0 < timeout_s < 1e6:
        raise TracekitError("A command's only --option is timeout_s=SECONDS. Put the rest among its arguments.")
    # The first two words cover both `./program` and `python script.py`.
    code = [quick_digest(Path(word)) for word in words[:2] if os.path.isfile(word)]
    return RecognizerSpec(
        build=partial(CommandRecognizer, words, timeout_s),
        identity={"code": code},
        unchecked="the weights, data files and other code that the program loads",
    )
