"""The fix for an import that failed with no known message, from how and where it failed."""

import re

from msgspec.structs import replace

from envdoctor.frameworks.torch.remedies.builds import replacement_build
from envdoctor.frameworks.torch.remedies.by_cause import numpy_limit
from envdoctor.judging.runs import raised_in
from envdoctor.model.context import Context
from envdoctor.model.facts import Run
from envdoctor.model.findings import Fix
from envdoctor.probes.packages.requirement import canonical
from envdoctor.remedies.packages import install, reinstall_version

_ABSENT_MODULE = re.compile(r"ModuleNotFoundError: No module named '(\w+)'")


def absent_dependency(context: Context, run: Run) -> str | None:
    absent = _ABSENT_MODULE.match(run.note)
    return absent[1] if absent and _is_installable(context, absent[1]) else None


def import_fix(context: Context, run: Run) -> Fix | None:
    """None where the imported package itself is at fault."""
    if run.outcome == "hung":
        return Fix(
            "On a slow or network disk, check again with a longer --timeout. If it still hangs, look for a stuck "
            "mount, or reinstall the package."
        )
    if module := absent_dependency(context, run):
        return dependency_fix(context, module)
    file = (raised_in(run) or "") if run.outcome == "raised" else ""
    for folder in filter(None, context.variables.get("PYTHONPATH", "").split(":")):
        if file.startswith(folder.rstrip("/") + "/") and "-packages/" not in file:
            return Fix(f"The module that failed comes from PYTHONPATH. Mend it, or take {folder} off PYTHONPATH.")
    owner = re.search(r"-packages[/\\](\w+)", file)
    if owner and _is_installable(context, owner[1]) and (version := context.version(canonical(owner[1]))):
        actions = reinstall_version(context, owner[1], version)
        return Fix(f"Reinstall {owner[1]}, where the error arose.", actions)
    return None


def dependency_fix(context: Context, package: str) -> Fix:
    return dependencies_fix(context, f"Install {package}, which it needs.", {package: ""})


def dependencies_fix(context: Context, text: str, wanted: dict[str, str]) -> Fix:
    """Installs packages. `wanted` has each one's range of versions."""
    fix = Fix(text, install(*_requirements(context, wanted, context.version("torch"))))
    build = replacement_build(context)
    later = Fix(text, install(*_requirements(context, wanted, build.release.version))) if build else fix
    return fix if later == fix else replace(fix, fitted_to="torch", refitted=later)


def _requirements(context: Context, wanted: dict[str, str], torch: str | None) -> list[str]:
    """The wanted packages, with a NumPy that suits that release of torch."""
    wanted = dict(wanted)
    if "scipy" in wanted and (numpy := context.version("numpy")):
        wanted["numpy"] = f"=={numpy}"  # The newest SciPy would replace it
    elif wanted.keys() & {"numpy", "scipy"} and (limit := numpy_limit(context, torch)):
        wanted["numpy"] = f"=={limit.install}"
    return [name + versions for name, versions in wanted.items()]


def _is_installable(context: Context, module: str) -> bool:
    """Only for names that the matrix knows: a module's name may be a stranger's package on the index."""
    return context.matrix.group_of(canonical(module)).installable
