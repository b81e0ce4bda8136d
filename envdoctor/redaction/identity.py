"""The names by which a machine and its user are known."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress

import msgspec

_NAME_OF_A_SECRET = re.compile(r"(PASS(WORD|WD|PHRASE)?|SECRET|TOKEN|KEY|CREDENTIALS?|AUTH)(_|$)", re.IGNORECASE)
_SHORTEST_SECRET = 8  # Shorter values are switches, such as "false"


class Identity(msgspec.Struct, frozen=True):
    users: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    homes: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()  # An imported package may quote a variable's value in its error

    @classmethod
    def of_this_machine(cls) -> "Identity":
        """Asks no name server: on a broken cluster that is a hang."""
        users = _variables("USER", "LOGNAME", "USERNAME", "SUDO_USER", "SLURM_JOB_USER")
        users += [user.replace(".", mark) for user in users for mark in "_-"]  # As folders spell alice.smith
        hosts = _variables("HOSTNAME", "COMPUTERNAME", "SLURMD_NODENAME", "SLURM_SUBMIT_HOST")
        homes = _variables("HOME", "USERPROFILE")
        if sys.platform != "win32":
            import pwd

            hosts.append(os.uname().nodename)
            with suppress(KeyError):  # Containers often run under an id that has no entry.
                account = pwd.getpwuid(os.getuid())
                users.append(account.pw_name)
                homes.append(account.pw_dir)
        # Some probes resolve links, and a cluster's home folders often are links.
        homes += [os.path.realpath(home) for home in homes if os.path.isabs(home)]
        of_secrets = _variables(*(name for name in os.environ if _NAME_OF_A_SECRET.search(name)))
        secrets = [value for value in of_secrets if len(value) >= _SHORTEST_SECRET and not os.path.isabs(value)]
        return cls(_distinct(users), _distinct(hosts), _distinct(homes), _distinct(secrets))


def _variables(*names: str) -> list[str]:
    return [os.environ.get(name, "") for name in names]


def _distinct(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, values)))
