"""bitsandbytes: the native library that it picks, and its int8 path."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from envdoctor.frameworks.torch.device_code import lacks_code
from envdoctor.frameworks.torch.installed import kernel_devices, torch_cuda
from envdoctor.frameworks.torch.link_faults import describe_fault, is_about_the_system
from envdoctor.frameworks.torch.remedies.imports import dependency_fix, import_fix
from envdoctor.frameworks.torch.remedies.libraries import system_library_fix
from envdoctor.judging.outcomes import blocked_by, found, passed, skipped, undetermined
from envdoctor.judging.runs import account_of, judge_breakage, not_run
from envdoctor.model.actions import UnsetVariables
from envdoctor.model.context import Context
from envdoctor.model.findings import Fix, Outcome
from envdoctor.model.versions import digits
from envdoctor.packages.bitsandbytes.library import Pick, chosen_build, cuda_builds, loader_of, pick
from envdoctor.packages.bitsandbytes.remedies import bnb_fix, fitting_release
from envdoctor.packages.facts import BnbFacts
from envdoctor.packages.known_bad import fault_of
from envdoctor.packages.unused import unless_unused
from envdoctor.registry.entries import rule
from envdoctor.vendors.nvidia.device_code import coverage_of, main_targets, sm
from envdoctor.vendors.nvidia.machine import Card, gpu_cards, signs_of_a_gpu


@rule("bnb.installed", "The release of bitsandbytes, where it is installed", reads=())
def installed(context: Context) -> Iterator[Outcome]:
    if context.has("bitsandbytes"):
        yield passed(context.version("bitsandbytes") or "version unknown")


@rule("bnb.int8", "This release's int8 path works on each GPU", needs=("torch.installed",), reads=())
def int8_path(context: Context) -> Iterator[Outcome]:
    version = context.version("bitsandbytes")
    for card in gpu_cards(context) if version else ():
        fault = fault_of("bnb.int8-unsupported", context, card)
        run = context.run("kernel.int8.matmul", card.device) if card.device else None
        if fault and not (run and run.outcome == "ok"):
            evidence = [fault.effect, *(account_of(run)[:1] if run and run.broke else ())]
            summary = f"bitsandbytes {version} cannot run int8 on the {card.name}"
            yield found(context, fault.cause, summary, evidence, device=card.device, seen=bool(run and run.broke))
        else:
            yield passed("no known int8 fault", card.device)


@rule(
    "bnb.binary",
    "The native library that bitsandbytes picks is there, loads and fits each GPU",
    needs=("torch.build", "library.resolved"),
    reads=("files",),
)
def binary(context: Context) -> Iterator[Outcome]:
    built_cuda = torch_cuda(context)
    if not (loader_of(context) and built_cuda):
        return
    imported = BnbFacts.of(context.facts).bnb_import if kernel_devices(context) != ["cpu"] else None
    loaded = imported is not None and "cuda" in (imported.library or "")
    cards: Sequence[Card | None] = gpu_cards(context)
    for card in cards or [None]:
        device = card.device if card else None
        choice = pick(context, card.capability if card else None)
        obstacles = library_obstacles(context, choice, card) if choice else []
        if loaded and imported and not (card and choice and _lacks_code(context, choice, card)):
            yield passed(f"loads {imported.library}", device)
        elif card and choice and _lacks_code(context, choice, card) and fault_of("bnb.int8-unsupported", context, card):
            yield blocked_by("bnb.int8-unsupported", device, ", whose fix brings a library for this GPU")
        elif (
            obstacles
            and lacks_code(context)
            and fitting_release(context) == context.version("bitsandbytes")
            and not (choice and choice.override)
        ):
            yield blocked_by("torch.arch-unsupported", device, ": with the right torch it picks another library")
        elif obstacles or imported:
            heard = [f"It loaded {imported.library or 'no native library'}"] if imported else []
            # Old releases go by the variables of the moment, which may well differ where there is a GPU.
            uncertain = choice and choice.override is None and (choice.cudart or not choice.stem)
            for_what = f"the {card.name}" if card else f"CUDA {built_cuda}"
            yield found(
                context,
                "bnb.no-binary",
                f"bitsandbytes {context.version('bitsandbytes')} has no usable library for {for_what}",
                [*obstacles, *heard],
                _fix(context, choice),
                severity="warn" if uncertain and not (signs_of_a_gpu(context) or context.building) else "fail",
                device=device,
                seen=bool(imported),
            )
        elif choice:
            yield passed(f"picks {choice.stem} on a GPU", device)
        else:
            yield undetermined("which library it picks on a GPU is unknown", device)


def library_obstacles(context: Context, choice: Pick, card: Card | None) -> list[str]:
    """Why the picked library would not work. Nothing if it would."""
    builds = ", ".join(cuda_builds(BnbFacts.of(context.facts).shipped_bnb_libraries or ())) or "none"
    library = choice.binary(context)
    if choice.stem is None:
        obstacles = [
            "It goes by a libcudart in the conda environment, on LD_LIBRARY_PATH or in /usr/local/cuda; there is none"
        ]
    elif choice.file is None:
        obstacles = [f"It looks for {choice.stem}, and has libraries for CUDA {builds}"]
    elif library and library.faults:
        obstacles = [describe_fault(fault) for fault in library.faults[:2]]
    elif library and card and _lacks_code(context, choice, card):
        obstacles = [f"The card is {sm(card.capability)}; {choice.file} has {main_targets(library.modules)}"]
    else:
        return []
    if choice.cudart:
        obstacles.insert(0, f"It goes by {choice.cudart.path}, which is CUDA {choice.cudart.version}, and not by torch")
    if choice.override is not None:
        obstacles.insert(0, f"BNB_CUDA_VERSION={choice.override!r} overrides torch's CUDA {torch_cuda(context)}")
    return obstacles


def _lacks_code(context: Context, choice: Pick, card: Card) -> bool:
    library = choice.binary(context)
    ran = card.device and any(run.outcome == "ok" and run.device == card.device for run in context.runs("kernel.nf4"))
    return bool(
        library
        and library.modules
        and not ran
        and not coverage_of([library], card.capability, context.matrix).supported
    )


def _fix(context: Context, choice: Pick | None) -> Fix:
    loader, cuda = loader_of(context), torch_cuda(context)
    library = choice.binary(context) if choice and choice.override is None and not choice.cudart else None
    if library and library.faults and is_about_the_system(library.faults[0]):
        return system_library_fix(context, library.faults[0])
    if library and library.faults and library.faults[0].kind == "missing":
        return Fix(
            f"Install the CUDA {cuda} libraries and put them on LD_LIBRARY_PATH, or use a torch that brings them."
        )
    if not (choice and loader and cuda) or choice.override in (None, digits(cuda)):
        return bnb_fix(context)
    builds = cuda_builds(BnbFacts.of(context.facts).shipped_bnb_libraries or ())
    unset = Fix("Unset BNB_CUDA_VERSION, so that bitsandbytes follows torch.", (UnsetVariables(("BNB_CUDA_VERSION",)),))
    if chosen_build(loader, cuda, builds) in builds:
        return unset
    return _one_after_the_other(unset, bnb_fix(context))


def _one_after_the_other(first: Fix, second: Fix) -> Fix:
    refitted = _one_after_the_other(first, second.refitted) if second.refitted else None
    return replace(
        second, text=f"{first.text} {second.text}", actions=first.actions + second.actions, refitted=refitted
    )


@rule("bnb.needs", "What bitsandbytes imports is installed", needs=("torch.installed",), reads=("packages",))
@unless_unused("bitsandbytes")
def needs(context: Context) -> Iterator[Outcome]:
    fault = fault_of("package.import-failed", context, None)
    if fault and not BnbFacts.of(context.facts).bnb_import:
        fix = dependency_fix(context, fault.without[0]) if fault.without else bnb_fix(context)
        summary = f"bitsandbytes {context.version('bitsandbytes')} cannot be imported"
        yield found(context, fault.cause, summary, [fault.effect], fix, severity=fault.severity)


@rule("bnb.import", "bitsandbytes imports", needs=("torch.context", "bnb.binary", "bnb.needs"), reads=("runs",))
@unless_unused("bitsandbytes")
def imports(context: Context) -> Iterator[Outcome]:
    runs = context.runs("bnb.import")
    for run in runs:
        if run.broke:
            yield judge_breakage(
                context,
                run,
                "Importing bitsandbytes",
                "package.import-failed",
                import_fix(context, run) or bnb_fix(context),
            )
        elif run.outcome == "skipped":
            yield skipped(run.note, run.device)
        else:
            yield passed("imports", run.device)
    if not runs and context.has("bitsandbytes"):
        yield not_run(context)
