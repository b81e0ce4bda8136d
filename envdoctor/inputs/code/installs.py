"""What a notebook installs for itself, and so need not be there yet."""

import re

_ANYTHING = "*"
_INSTALL = re.compile(r"\b(?:(?:pip[\d.]*|conda|mamba|micromamba)(?: +-\S+)* +install|uv +add)\b([^\n;&|#]*)")
_FETCHES_CODE = re.compile(r"\bgit +clone\b|\bsetup\.py +(?:install|develop)\b")
_OPTION_WITH_VALUE = re.compile(r"\s(?:-[ifc]|--(?:extra-)?index-url|--find-links|--channel|--trusted-host)[ =]\S+")
_REDIRECTION = re.compile(r"\s\d?>+ *\S*")
_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*)(?<!\.whl)(?<!\.gz)(?:[\[=<>~!@].*)?")


def installed_by(commands: str) -> tuple[str, ...]:
    """The packages that shell commands install. A requirements file, a URL or a checkout may bring anything."""
    commands = re.sub(r"(?m)^\s*#.*", "", commands).replace("\\\n", " ")
    packages = [_ANYTHING] if _FETCHES_CODE.search(commands) else []
    for arguments in _INSTALL.findall(commands):
        for word in _REDIRECTION.sub("", _OPTION_WITH_VALUE.sub("", arguments)).split():
            if word.startswith(("-r", "--requirement", "--file")):
                packages.append(_ANYTHING)
            elif not word.startswith("-"):
                requirement = _REQUIREMENT.fullmatch(word.strip("'\""))
                packages.append(requirement[1].lower() if requirement else _ANYTHING)
    return tuple(packages)


def may_provide(package: str, module: str) -> bool:
    """A package that is not installed cannot be asked for its modules.

    But their names nearly always abbreviate its own: sklearn, PIL, cv2, bs4, yaml.
    """
    letters = iter(package)
    return package == _ANYTHING or all(letter in letters for letter in module.split(".")[0].lower() if letter.isalpha())
