"""The actions that change packages, through the manager that owns them."""

from envdoctor.model.actions import Action, Install, Reinstall, Remove, Require, by_hand
from envdoctor.model.context import Context
from envdoctor.probes.packages.requirement import canonical
from envdoctor.remedies.installers import owned_by_conda as owned_by_conda
from envdoctor.remedies.shell import apt_install, sudo


def install(
    *requirements: str, index: str | None = None, reinstall: bool = False, alone: bool = False, with_urls: bool = False
) -> tuple[Install, ...]:
    """Install with pip or uv. The options are those of `Require`."""
    kind = Reinstall if reinstall else Require
    return (kind(requirements, index=index, alone=alone, with_urls=with_urls),)


def uninstall(*packages: str) -> tuple[Action, ...]:
    return (Remove(packages),)


def conda_install(*specifications: str) -> tuple[Install, ...]:
    return (Require(specifications, with_conda=True),)


def install_version(context: Context, package: str, version: str) -> tuple[Install, ...]:
    """Change one package's version, with conda if conda owns it: pip would leave conda's records wrong."""
    if owned_by_conda(context, package):
        return conda_install(f"{package}={version}")
    return install(f"{package}=={version}")


def reinstall_version(context: Context, package: str, version: str) -> tuple[Install, ...]:
    """Put one package's files back, with conda if conda owns it."""
    if owned_by_conda(context, canonical(package)):
        return (Reinstall((f"{package}={version}",), with_conda=True),)
    return install(f"{package}=={version}", reinstall=True, alone=True)


def system_install(context: Context, *, debian: str, fedora: str) -> tuple[Action, ...]:
    """Install packages of the operating system. Nothing where its family is unknown."""
    family = (context.host.distribution_family or "").split()
    if "debian" in family:
        return by_hand(apt_install(context, debian))
    return by_hand(f"{sudo(context)}dnf install -y {fedora}") if {"fedora", "rhel"} & set(family) else ()
