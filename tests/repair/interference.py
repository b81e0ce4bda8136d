"""Stops a repair at one of its file operations, from outside. As a script, it runs the whole command that way."""

import errno
import os
import signal
import sys

_CHANGES = {"os.link", "os.remove", "os.rename", "os.mkdir", "os.rmdir", "os.chmod", "os.chown", "os.utime", "open"}


def at_operation(number, how, *, folder, matching=""):
    """Acts just before the change under `folder` with that number. `how` is a signal's name, or ENOSPC.

    A disk stays full: from then on nothing can be written, though files can still be linked, renamed and removed.
    """
    count = 0

    def hook(event, arguments):
        nonlocal count
        if event not in _CHANGES or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            return
        paths = [os.fsdecode(each) for each in arguments[:2] if isinstance(each, str | bytes | os.PathLike)]
        is_in_a_tree = event in ("os.remove", "os.rmdir") and arguments[1] != -1  # rmtree gives bare names
        if not (is_in_a_tree or any(path.startswith(str(folder)) for path in paths)):
            return
        if matching not in " ".join([event, *paths]):
            return
        count += 1
        if how != "ENOSPC":
            if count == number:
                os.kill(os.getpid(), getattr(signal, how))
        elif count >= number and event == "open":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), paths[0])

    sys.addaudithook(hook)
    return lambda: count >= number


if __name__ == "__main__":
    from envdoctor.entry import main

    number, how, folder, matching = sys.argv[1:5]
    del sys.argv[1 : sys.argv.index("fix")]
    at_operation(int(number), how, folder=folder, matching=matching)
    main()
