"""torch: whether it is there, was built for this GPU and driver, imports, and can use the devices."""

from collections.abc import Iterator

from envdoctor.frameworks.torch.device_code import torch_code
from envdoctor.frameworks.torch.facts import TorchFacts
from envdoctor.frameworks.torch.installed import binaries_of, installed_torch, torch_cuda
from envdoctor.frameworks.torch.remedies.by_cause import numpy_limit
from envdoctor.frameworks.torch.remedies.imports import dependencies_fix, dependency_fix, import_fix
from envdoctor.judging.outcomes import found, passed, skipped, undetermined
from envdoctor.judging.recognition import recognise
from envdoctor.judging.runs import account_of, judge_breakage, judge_run, not_run
from envdoctor.model.context import Context
from envdoctor.model.findings import Fix, Outcome
from envdoctor.model.specifiers import is_too_old
from envdoctor.model.versions import is_below, major
from envdoctor.registry.entries import rule
from envdoctor.remedies.packages import install
from envdoctor.vendors.gaudi.facts import PLUGIN
from envdoctor.vendors.gaudi.presence import signs_of_gaudi
from envdoctor.vendors.gaudi.releases import alignment_fix
from envdoctor.vendors.nvidia.device_code import compiles_ptx, coverage, main_targets, sm
from envdoctor.vendors.nvidia.facts import NvidiaFacts
from envdoctor.vendors.nvidia.machine import Card, driver_cuda, driver_version, gpu_cards, signs_of_a_gpu, visible_gpus
from envdoctor.vendors.nvidia.tables import NvidiaTables


@rule("torch.installed", "torch is installed in the examined interpreter", reads=("interpreter",))
def installed(context: Context) -> Iterator[Outcome]:
    torch_build = installed_torch(context)
    python = context.facts.python
    origin = python.modules.get("torch", "") if python else ""
    if origin.endswith("torch.py"):
        fix = Fix("Rename that file, or take its folder off PYTHONPATH.")
        yield found(
            context,
            "torch.import-failed",
            "A file called torch.py hides torch",
            [f"`import torch` loads {origin}"],
            fix,
        )
    elif python and "typing-extensions" in binaries_of(context).pins and "typing_extensions" not in python.modules:
        evidence = ["It imports typing_extensions, which is not installed"]
        yield found(
            context,
            "torch.import-failed",
            "torch cannot be imported",
            evidence,
            dependency_fix(context, "typing_extensions"),
        )
    elif torch_build:
        yield passed(torch_build.version)
    elif python and "torch" not in python.modules and context.request.code is None:  # Else the code's imports tell
        yield torch_is_missing(context)


def torch_is_missing(context: Context) -> Outcome:
    python = context.facts.python
    evidence = [
        f"{python.executable} (Python {python.version}) finds no module named torch" if python else None,
        "Its metadata is there, but its files are not" if "torch" in context.facts.packages else None,
    ]
    fix = alignment_fix(context, replace_torch=True) if signs_of_gaudi(context) else None
    return found(context, "torch.missing", "torch is not installed", evidence, fix, seen=True)


@rule(
    "torch.needs",
    "torch and its companions have the Python packages that they ask for",
    needs=("torch.installed",),
    reads=("packages", "files"),
)
def needs(context: Context) -> Iterator[Outcome]:
    """Only a warning: a slim image may leave out what its own job never imports."""
    for package, wanted in binaries_of(context).needs.items():
        unmet = {
            name: versions
            for name, versions in wanted.items()
            if not context.has(name) or is_too_old(context.version(name) or "", versions)
        }
        if unmet:
            evidence = [f"It asks for {name}{unmet[name]}, and has {context.version(name) or 'none'}" for name in unmet]
            fix = dependencies_fix(context, "Install what it asks for.", unmet)
            summary = f"Parts of {package} {context.version(package)} may not import: it lacks {', '.join(unmet)}"
            yield found(context, "package.missing", summary, evidence, fix, severity="warn")
        if gone := [name for name in wanted if name not in unmet and not context.has_files(name)]:
            evidence = [f"The metadata of {name} is there, but its files are not" for name in gone]
            pins = [f"{name}=={context.version(name)}" for name in gone]
            fix = Fix("Install them again.", install(*pins, reinstall=True, alone=True))
            summary = f"Parts of {package} {context.version(package)} may not import: it lacks {', '.join(gone)}"
            yield found(context, "package.missing", summary, evidence, fix, severity="warn")


@rule(
    "torch.build",
    "torch was built for CUDA, where a GPU is wanted",
    needs=("torch.installed",),
    reads=(),
    blocks=("require.devices",),
)
def build(context: Context) -> Iterator[Outcome]:
    torch_build = installed_torch(context)
    if not torch_build:
        return
    if not torch_build.known:
        yield skipped("its files do not say what it was built for")
    elif torch_build.cuda:
        yield passed(f"built for CUDA {torch_build.cuda}")
    elif signs_of_gaudi(context) and not context.observed("packages"):
        yield undetermined("the Gaudi plugin may be installed")
    elif signs_of_a_gpu(context):
        built_for = torch_build.other_vendor or "the CPU only"
        gpu = f"the {gpu_cards(context)[0].name}" if gpu_cards(context) else "an NVIDIA GPU"
        summary = f"torch {torch_build.version} was built for {built_for}, so it cannot use {gpu}"
        yield found(context, "torch.cpu-build", summary, ["torch.version.cuda is None", *signs_of_a_gpu(context)])
    elif context.building and context.variables.get("NVIDIA_VISIBLE_DEVICES", "void") not in ("", "void", "none"):
        summary = f"This image asks for GPUs, and its torch {torch_build.version} cannot use one"
        evidence = ["NVIDIA_VISIBLE_DEVICES is set", "torch.version.cuda is None"]
        yield found(context, "torch.cpu-build", summary, evidence, severity="warn")
    else:
        yield passed(
            "with the Gaudi plugin" if context.has(PLUGIN) else f"built for {torch_build.other_vendor or 'the CPU'}"
        )


@rule("torch.arch", "torch has code that runs on each GPU", needs=("torch.build",), reads=())
def architecture(context: Context) -> Iterator[Outcome]:
    torch_build = installed_torch(context)
    if not torch_build or not torch_build.cuda:
        return
    modules, basis = torch_code(context)
    for card in gpu_cards(context):
        covered = coverage(modules, card.capability, context.matrix)
        first_run = context.run("torch.context", card.device) if card.device else None
        if covered.supported:
            through = "" if covered.best == sm(card.capability) else f" (its {covered.best})"
            yield passed(f"has code for {sm(card.capability)}{through}", card.device)
        elif first_run and first_run.outcome == "ok":
            yield passed(f"ran a kernel on {sm(card.capability)}", card.device)
        elif not modules:
            yield _with_unknown_code(context, torch_build.cuda, card)
        else:
            evidence = [
                f"The card is {sm(card.capability)}; {basis} {main_targets(modules)}",
                f"Only {covered.running} of its {covered.total} modules would run" if covered.running else None,
                *(account_of(first_run)[:1] if first_run and first_run.broke else ()),
            ]
            summary = f"torch {torch_build.version} has no kernels for the {card.name}"
            yield found(context, "torch.arch-unsupported", summary, evidence, device=card.device)


def _with_unknown_code(context: Context, built_cuda: str, card: Card) -> Outcome:
    """Goes by torch's CUDA, where its files were not observed. Only a warning, since a build with PTX may still run."""
    row = NvidiaTables.of(context.matrix).architecture(card.capability)
    if context.observed("files") or not row or major(built_cuda) >= major(row.first_cuda):
        return undetermined("the architectures of this build are unknown", card.device)
    summary = f"torch {context.version('torch')} probably has no kernels for the {card.name}"
    evidence = [f"It was built for CUDA {built_cuda}; this GPU came with CUDA {row.first_cuda}"]
    return found(context, "torch.arch-unsupported", summary, evidence, severity="warn", device=card.device)


@rule("torch.driver", "The driver is new enough for torch's CUDA", needs=("torch.arch", "driver.target"), reads=())
def driver_is_new_enough(context: Context) -> Iterator[Outcome]:
    torch_build = installed_torch(context)
    torch_facts = TorchFacts.of(context.facts)
    cuda, served, driver = torch_cuda(context), driver_cuda(context), driver_version(context)
    if not (torch_build and cuda and (served or driver)):
        return
    available = NvidiaFacts.of(context.facts).cuda_available
    if not served and available is None and not context.observed("drivers"):  # It may suit a torch that is as old
        yield undetermined(f"driver {driver} is older than any that the matrix lists")
        return
    has = f"Driver {driver or 'of unknown version'} serves CUDA up to {served or 'a release too old to be listed'}"
    oldest = NvidiaTables.of(context.matrix).oldest_driver(cuda)
    needs = None
    if (
        not served
        or major(cuda) > major(served)
        or (context.building and driver and oldest and is_below(driver, oldest))
    ):
        needs = f"torch was built for CUDA {cuda}" + (f", which needs driver {oldest} or later" if oldest else "")
    for card in gpu_cards(context):
        ptx = coverage(torch_code(context).modules, card.capability, context.matrix).ptx_version
        if not needs and not compiles_ptx(served, ptx, context.matrix):
            needs = f"For the {card.name} torch has only PTX {ptx}, which this driver cannot compile"
    ran = any(run.outcome == "ok" and run.device != "cpu" for run in context.runs("torch.context"))
    if needs is None or ran or available:  # CUDA may have started through compat libraries
        yield passed(f"the driver serves CUDA {cuda}")
        return
    compat = torch_facts.toolchain.compat_driver_version if context.building and torch_facts.toolchain else None
    rescue = compat and oldest and not is_below(compat, oldest)
    evidence = [
        has,
        needs,
        f"The image's compat libraries ({compat}) can bridge that on data-centre GPUs" if rescue else None,
    ]
    summary = f"The driver is too old for torch {torch_build.version}"
    yield found(context, "driver.too-old", summary, evidence, severity="warn" if rescue else "fail")


@rule("torch.import", "torch imports", needs=("torch.installed", "library.resolved", "hpu.versions"), reads=("runs",))
def imports(context: Context) -> Iterator[Outcome]:
    run = context.run("torch.import")
    if run is None:
        yield not_run(context)
    elif run.broke:
        yield judge_breakage(context, run, "Importing torch", "torch.import-failed", import_fix(context, run))
    else:
        yield passed("imports")


@rule("torch.numpy", "Tensors convert to and from NumPy", needs=("torch.installed",), reads=())
def numpy_bridge(context: Context) -> Iterator[Outcome]:
    torch_build = installed_torch(context)
    numpy, imported, limit = context.version("numpy"), TorchFacts.of(context.facts).torch_import, numpy_limit(context)
    if not (numpy and torch_build):
        return
    read = [binary.numpy_1_only for binary in binaries_of(context).torch if binary.numpy_1_only is not None]
    outside = any(read) if read else bool(limit and numpy not in limit.numpy)
    needs = "This torch was built for NumPy 1" if outside else None
    summary = f"torch {torch_build.version} does not work with NumPy {numpy}"
    if imported and imported.numpy_error:
        yield found(context, "torch.numpy-abi", summary, [imported.numpy_error, needs], seen=True)
    elif not imported and outside:
        yield found(context, "torch.numpy-abi", summary, [needs])
    else:
        yield passed(f"works with NumPy {numpy}" if imported else f"no known conflict with NumPy {numpy}")


@rule(
    "torch.devices",
    "torch sees the GPUs that the driver does",
    needs=("driver.kernel", "torch.driver", "torch.import"),
    reads=("drivers", "runs"),
)
def devices(context: Context) -> Iterator[Outcome]:
    built_cuda = torch_cuda(context)
    run, listed = context.run("torch.devices"), TorchFacts.of(context.facts).torch_devices
    if run and run.broke:
        yield judge_breakage(
            context,
            run,
            "Starting CUDA in torch",
            "driver.init-failed" if built_cuda else "torch.import-failed",
            None if built_cuda else import_fix(context, run),
        )
    elif context.building or not signs_of_a_gpu(context):
        return
    elif listed is None:
        yield not_run(context)
    elif listed.gpus:
        yield passed(f"sees {len(listed.gpus)} GPU{'s' if len(listed.gpus) > 1 else ''}")
    elif not (visible_gpus(context) and built_cuda):
        yield skipped("there is no GPU that it could see")
    else:
        cause, _ = recognise(listed.error or "") or ("driver.init-failed", "")
        evidence = ["torch.cuda.is_available() is False", listed.error]
        yield found(context, cause, "torch sees no GPU, though the driver does", evidence, seen=True)


@rule(
    "torch.context",
    "torch can take each device and launch a kernel",
    needs=("torch.devices", "hpu.cards", "hpu.plugin"),
    reads=("runs",),
)
def first_kernel(context: Context) -> Iterator[Outcome]:
    runs = [*context.runs("torch.context"), *context.runs("hpu.context")]
    for run in runs:
        yield judge_run(context, run, "torch's first kernel")
    if not runs:
        yield not_run(context)
