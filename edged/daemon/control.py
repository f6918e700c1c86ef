"""The control socket, on which commands such as `edged status` ask the daemon, over zmq.

A request is the JSON object `{"command": NAME, "arguments": {...}}`. The answer has `result` or
`error`.
"""

from __future__ import annotations

import contextlib
import inspect
import logging
import os
import socket
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
import zmq

from edged.core.errors import EdgedError
from edged.daemon.state_dir import (
    SERVICE_STATE_DIR,
    StateDirLock,
    default_state_dir,
    name_is_held,
    socket_name,
)

log = logging.getLogger(__name__)

SOCKET_NAME = "control.sock"
OPEN_WAIT_S = 0.5
MAX_REQUEST_BYTES = 4096
REQUESTS_PER_TURN = 16  # a flood of requests must not starve the frames
Commands = Mapping[str, Callable[..., Any]]


class _Request(msgspec.Struct):
    command: str
    arguments: dict[str, Any] = {}


def carry_out(commands: Commands, name: str, arguments: dict[str, Any]) -> Any:
    """Call a command, once the arguments have been checked against its annotations."""
    if name not in commands:
        raise EdgedError(f"not a request; the commands are {', '.join(commands)}")
    command = commands[name]
    try:
        inspect.signature(command).bind(**arguments)
        kinds = get_type_hints(command) if arguments else {}
        checked = {key: msgspec.convert(value, kinds[key]) for key, value in arguments.items()}
    except (TypeError, msgspec.ValidationError) as error:
        raise EdgedError(f"wrong arguments for {name}: {error}") from None
    try:
        return command(**checked)
    except EdgedError:
        raise
    except Exception as error:  # a question must not cost the alarms
        log.exception("the command %s failed", name)
        raise EdgedError(f"{name} failed with {type(error).__name__}; see the log") from None


class ControlServer:
    """It listens in the state directory, and under the claim's name for when that fails."""

    def __init__(self, claim: StateDirLock, commands: Commands) -> None:
        self._commands = commands
        self._claim = claim
        self._path = claim.path / SOCKET_NAME
        self._address: str | None = None
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.ROUTER)
        self._socket.setsockopt(zmq.MAXMSGSIZE, MAX_REQUEST_BYTES)
        self._socket.setsockopt(zmq.RCVHWM, 16)
        self._socket.setsockopt(zmq.SNDHWM, 16)
        for user in {0, os.geteuid()}:
            self._socket.setsockopt(zmq.IPC_FILTER_UID, user)
        if claim.listener:
            self._listen_on(claim.listener.dup(), f"ipc://@{socket_name(claim.path)}")
        self._opener = ThreadPoolExecutor(1)  # a stalled disk must hold up no frame
        self._opening: Future[socket.socket | None] | None = None
        self.renew(OPEN_WAIT_S)

    def renew(self, seconds: float = 0.0) -> bool:
        """See that the socket is in the directory. Returns whether it has just been put there."""
        if self._opening is None:
            if self._address and os.path.exists(self._path):  # noqa: PTH110  (it never raises)
                return False
            self._opening = self._opener.submit(self._open)
        if not wait([self._opening], seconds).done:
            return False
        listener, self._opening = self._opening.result(), None
        if listener is None:
            return False
        if self._address:
            self._socket.unbind(self._address)
        self._address = self._listen_on(listener, f"ipc://{listener.getsockname()}")
        return True

    def _open(self) -> socket.socket | None:
        self._claim.renew()
        if self._claim.descriptor is None:
            return None
        path = _short_path(self._claim.descriptor)
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as listener:
            Path(path).unlink(missing_ok=True)
            os.fchmod(listener.fileno(), 0o600)  # the file takes the socket's mode
            listener.bind(path)
            listener.listen()
            listener.setblocking(False)
            return listener.dup()
        return None

    def _listen_on(self, listener: socket.socket, address: str) -> str:
        """Hand the listener over to zmq. Returns the address by which zmq knows it."""
        self._socket.setsockopt(zmq.USE_FD, listener.detach())
        self._socket.bind(address)
        return self._socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def fileno(self) -> int:
        """It signals only changes, so also call `serve` now and then."""
        return int(self._socket.fileno())

    def serve(self) -> None:
        with contextlib.suppress(zmq.Again):
            for _ in range(REQUESTS_PER_TURN):
                *envelope, request = self._socket.recv_multipart(zmq.NOBLOCK)
                answer = msgspec.json.encode(self._answer(request))
                self._socket.send_multipart([*envelope, answer], zmq.NOBLOCK)

    def close(self) -> None:
        self._socket.close(linger=0)
        self._opener.shutdown()
        if self._address:
            with contextlib.suppress(OSError):
                self._path.unlink()

    def _answer(self, request: bytes) -> dict[str, Any]:
        try:
            asked = msgspec.json.decode(request, type=_Request)
        except (ValueError, msgspec.DecodeError, RecursionError):
            asked = _Request("")
        try:
            return {"result": carry_out(self._commands, asked.command, asked.arguments)}
        except EdgedError as error:
            return {"error": str(error), "exit_code": error.exit_code}


def ask(state_dir: Path | None, command: str, timeout: float = 5.0, **arguments: Any) -> Any:
    """With no directory given, try the user's own daemon and then the system's service."""
    candidates = [state_dir] if state_dir else [default_state_dir(), SERVICE_STATE_DIR]
    denied = None
    for candidate in candidates:
        try:
            answer = _exchange(candidate, _Request(command, arguments), timeout)
        except PermissionError:
            denied = candidate
        except (FileNotFoundError, NotADirectoryError, ConnectionError):
            continue
        else:
            if "error" in answer:
                error = EdgedError(answer["error"])
                error.exit_code = answer["exit_code"]
                raise error
            return answer["result"]
    if denied:
        raise EdgedError(f"only the owner of {denied} may ask its daemon; try sudo")
    raise EdgedError(f"no daemon is running on {candidates[0]}; is --state-dir the one it uses?")


def _exchange(state_dir: Path, request: _Request, timeout: float) -> Any:
    with contextlib.ExitStack() as stack:
        try:
            directory = os.open(state_dir, os.O_PATH | os.O_DIRECTORY)
            stack.callback(os.close, directory)
            address = _short_path(directory)
            # zmq would retry in silence; a plain connection says at once what is wrong.
            with socket.socket(socket.AF_UNIX) as probe:
                probe.settimeout(timeout)
                probe.connect(address)
        except (FileNotFoundError, ConnectionError):
            if not name_is_held(state_dir):
                raise
            address = f"@{socket_name(state_dir)}"
        client: zmq.Socket[bytes] = stack.enter_context(zmq.Context.instance().socket(zmq.REQ))
        client.setsockopt(zmq.LINGER, 0)
        client.connect(f"ipc://{address}")
        client.send(msgspec.json.encode(request))
        if not client.poll(round(timeout * 1000)):
            raise EdgedError(f"the daemon on {state_dir} did not answer in {timeout:g} s")
        return msgspec.json.decode(client.recv())


def _short_path(directory: int) -> str:
    """A socket's path may have only 107 bytes, and the state directory's may have more."""
    return f"/proc/self/fd/{directory}/{SOCKET_NAME}"
