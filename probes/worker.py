"""The program of every child process: it runs the probes that the runner asks for, one at a time.

It is started by its path, in an interpreter where envdoctor need not be installed. Its arguments, if any, are its
import path.
"""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import json
import os
import sys
from types import ModuleType


def main() -> None:
    gc.disable()  # Collecting costs a fifth of torch's import, and a worker lives for seconds
    faulthandler.enable()
    _expose_probes()
    from envdoctor.probes import stage_listeners, wire
    from envdoctor.probes.execution import execute

    if folder := os.environ.get("ENVDOCTOR_BYTECODE"):
        from envdoctor.probes import bytecode

        bytecode.keep_in(folder)

    # Private copies: a library that reads stdin or redirects stdout must not touch the conversation.
    requests, events = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    stage_listeners.append(lambda name: wire.send(events, stage=name))
    with open(requests, "rb") as lines:
        for line in lines:
            request = json.loads(line)
            if "fork" in request:
                child = _fork(request["fork"], requests, events)
                if child:
                    wire.send(events, result={"outcome": "ok", "data": {"pid": child}})
                continue
            # A library may call sys.exit() on import. In the doctor itself, that and Ctrl-C must get through.
            result = execute(request["probe"], request["source"], request["arguments"], caught=BaseException)
            with contextlib.suppress(Exception):  # The probe may have closed or replaced it
                sys.stdout.flush()
            wire.send(events, result=result)
    os._exit(0)


def _expose_probes() -> None:
    """Make `envdoctor.probes` importable without showing the examined code the doctor's other packages."""
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.argv[1:] or sys.path if os.path.realpath(entry) != os.path.realpath(folder)]
    package = sys.modules["envdoctor"] = ModuleType("envdoctor")
    package.__path__ = [os.path.dirname(folder)]


def _fork(socket_descriptor: int, requests: int, events: int) -> int:
    """Fork a copy that converses over two pipes, which the runner passes through a socket. Returns 0 in the copy.

    A third descriptor, if one comes, is the copy's own such socket.
    """
    import array
    import socket
    import threading

    pipes = array.array("i")
    with socket.socket(fileno=os.dup(socket_descriptor)) as channel:
        _, ancillary, _, _ = channel.recvmsg(1, socket.CMSG_LEN(3 * pipes.itemsize))
    pipes.frombytes(ancillary[0][2])
    new_requests, new_events, *new_socket = pipes
    child = os.fork()
    if child:
        threading.Thread(target=_await_exit, args=(child, new_events), daemon=True).start()
    else:
        os.dup2(new_requests, requests, inheritable=False)
        os.dup2(new_events, events, inheritable=False)
        os.dup2(new_events, 1)
        os.dup2(new_events, 2)
        os.close(new_events)
        if new_socket:
            os.dup2(new_socket[0], socket_descriptor, inheritable=False)
    for descriptor in (new_requests, *new_socket):
        os.close(descriptor)
    return child


def _await_exit(child: int, events: int) -> None:
    from envdoctor.probes import wire

    _, status = os.waitpid(child, 0)
    wire.send_exit(events, -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))


if __name__ == "__main__":
    main()
