"""A line on the terminal that shows the check going on, and is gone when it ends."""

import contextlib
import itertools
import os
import sys
import threading
import time
from collections.abc import Iterator

import click

from envdoctor.model.facts import Run
from envdoctor.render.summary import inert
from envdoctor.render.terminal import Screen
from envdoctor.runner.recorder import STEP, Progress

_DELAY_SECONDS = 0.25  # A quick check is over by then
_FRAME_SECONDS = 0.1
_LOGGED_EVERY_SECONDS = 20.0
_CLEAR_LINE = "\r\x1b[K"


@contextlib.contextmanager
def live_progress() -> Iterator[Progress]:
    """Show a spinner on a terminal's stderr, and give the function to call with each probe that is done."""
    screen = Screen.of(sys.stderr)
    if not screen.colour:
        yield _line_by_line()
        return
    done: list[Run] = []
    ended = threading.Event()
    spinner = threading.Thread(target=_spin, args=(done, ended, screen), daemon=True)
    spinner.start()
    try:
        yield done.append
    finally:
        ended.set()
        spinner.join()


def _line_by_line() -> Progress:
    """For a build's log, where a line cannot be drawn over. Only a large stack takes long enough to need it."""
    last_time = time.monotonic()

    def show(run: Run) -> None:
        nonlocal last_time
        if run.probe == STEP and time.monotonic() - last_time > _LOGGED_EVERY_SECONDS:
            last_time = time.monotonic()
            with contextlib.suppress(OSError):
                click.echo(f"envdoctor: {inert(run.note)}", err=True)

    return show


def _state(done: list[Run]) -> str:
    if done and done[-1].probe == STEP:
        return inert(done[-1].note)
    count = f"{sum(run.probe != STEP for run in done)} probes done"
    return f"{count}, the last {inert(done[-1].probe)}" if done else count


def _spin(done: list[Run], ended: threading.Event, screen: Screen) -> None:
    """Draw the line again and again until the check has ended, then clear it."""
    if ended.wait(_DELAY_SECONDS):
        return
    with contextlib.suppress(OSError):  # The terminal may have gone
        for frame in itertools.cycle("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏" if screen.unicode else "-\\|/"):
            line = f"{frame} Examining: {_state(done)}"
            # A line that wraps could not be drawn over.
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or screen.width
            click.echo(_CLEAR_LINE + line[: columns - 1], err=True, nl=False)
            if ended.wait(_FRAME_SECONDS):
                break
        click.echo(_CLEAR_LINE, err=True, nl=False)
