"""NVIDIA behind the vendor interface. Importing this also registers its rules and remedies."""

from collections.abc import Sequence

from envdoctor.judging.outcomes import found
from envdoctor.judging.rules.requirements import MORE_GPUS
from envdoctor.model.context import Context
from envdoctor.model.devices import Device, NodeDevices, Plan, Transport
from envdoctor.model.findings import Outcome
from envdoctor.model.matrix import Matrix
from envdoctor.registry.entries import vendor
from envdoctor.registry.interfaces import Shortage, Vendor
from envdoctor.runner.observers import Examination
from envdoctor.runner.pool import Pool
from envdoctor.vendors.nvidia import remedies  # noqa: F401
from envdoctor.vendors.nvidia.device_code import runs_on
from envdoctor.vendors.nvidia.machine import (
    cards_as_targets,
    driver_version,
    gpu_card,
    machine_gpus,
    signs_of_a_gpu,
    visible_gpus,
)
from envdoctor.vendors.nvidia.numbering import numbered_gpus
from envdoctor.vendors.nvidia.observation import observe_driver, visible_gpu_uuids
from envdoctor.vendors.nvidia.placement import communicators, gpu_placements
from envdoctor.vendors.nvidia.tables import NvidiaTables
from envdoctor.vendors.nvidia.targets import is_nvidia_driver, parse_gpu

# The order of these imports is the order of the report.
# isort: off
from envdoctor.vendors.nvidia.rules import host_memory, target_host, driver as driver_rules, health  # noqa: F401
# isort: on


@vendor
class Nvidia(Vendor):
    id = "nvidia"
    name = "NVIDIA"
    kind = "cuda"
    order = 10
    product = "NVIDIA GPU"
    driver_examples = "535.104.05 or 580"
    driver_probes = ("driver.api",)
    essential_checks = ("driver.loaded", "gpu.visible")
    backend = "nccl"
    transports = (
        Transport({"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}, "collective.network"),
        Transport({"NCCL_CUMEM_HOST_ENABLE": "0"}, "collective.numa"),
        Transport({"NCCL_NVLS_ENABLE": "0"}, "driver.fabric-manager"),
        Transport({"NCCL_P2P_DISABLE": "1"}, "collective.p2p"),
        Transport({"NCCL_SHM_DISABLE": "1"}, "collective.shm"),
        Transport({"NCCL_P2P_DISABLE": "1", "NCCL_SHM_DISABLE": "1"}, "collective.p2p"),
    )
    must_agree = (
        "NCCL_ALGO",
        "NCCL_PROTO",
        "NCCL_IB_DISABLE",
        "NCCL_NET",
        "NCCL_BUFFSIZE",
        "NCCL_MIN_NCHANNELS",
        "NCCL_MAX_NCHANNELS",
        "NCCL_NVLS_ENABLE",
        "NCCL_CROSS_NIC",
        "NCCL_COLLNET_ENABLE",
    )

    def observe(self, examination: Examination) -> None:
        if not examination.recorder.facts.request.declares_a_build:  # A builder may be given a GPU
            observe_driver(examination.pool, examination.recorder, examination.wanted)

    def shares_devices(self, context: Context) -> bool:
        return not any(card.in_job and card.gpu.health and card.health.compute_mode for card in numbered_gpus(context))

    def signs(self, context: Context) -> list[str]:
        return signs_of_a_gpu(context)

    def driver(self, context: Context) -> str | None:
        return driver_version(context)

    def devices(self, context: Context) -> list[Device]:
        if gpus := visible_gpus(context):
            return [Device(self.id, f"cuda:{index}", gpu.name, gpu.capability) for index, gpu in enumerate(gpus)]
        return [Device(self.id, None, gpu.name, gpu.capability) for gpu in machine_gpus(context)]

    def describe(self, context: Context, device: str) -> list[str]:
        card = gpu_card(context, device)
        notes = [card.name] if card else []
        if len(machine_gpus(context)) > 1:  # Whoever pulls a card goes by this number, which need not be CUDA's
            notes += [f"GPU {gpu.nvml_index} in nvidia-smi" for gpu in numbered_gpus(context) if gpu.device == device]
        return notes

    def count(self, context: Context) -> tuple[int, int]:
        return len(visible_gpus(context)), len(machine_gpus(context))

    def absence(self, context: Context) -> Outcome:
        evidence = ["CUDA sees no GPU", "--require cuda was given"]
        return found(context, "gpu.absent", "CUDA is required, and cannot be used", evidence, MORE_GPUS)

    def shortage(self, context: Context, wanted: int) -> Shortage | None:
        setting = context.variables.get("CUDA_VISIBLE_DEVICES")
        if setting is None or len(machine_gpus(context)) < wanted:
            return None
        return Shortage("gpu.hidden", (f"CUDA_VISIBLE_DEVICES={setting!r}",))

    def parse_target(self, text: str, matrix: Matrix) -> Device | None:
        gpu = parse_gpu(text, matrix)
        return Device(self.id, None, *gpu) if gpu else None

    def is_driver_version(self, text: str) -> bool:
        return is_nvidia_driver(text)

    def target_names(self, matrix: Matrix) -> dict[str, str]:
        rows = NvidiaTables.of(matrix).architectures
        cards = {card.lower().replace(" ", ""): card for row in rows for card in row.cards}
        return cards | {row.name.lower(): row.cards[0] for row in rows if row.in_envelope}

    def as_targets(self, context: Context) -> list[str]:
        return cards_as_targets(context)

    def runs(self, code: str, architecture: str, matrix: Matrix) -> bool:
        return runs_on(code, architecture, matrix)

    def groups(self, context: Context, devices: Sequence[str]) -> list[list[str]]:
        return communicators(context, devices)

    def visible_uuids(self, pool: Pool) -> tuple[str | None, ...]:
        return visible_gpu_uuids(pool)

    def place(self, nodes: Sequence[NodeDevices]) -> Plan:
        return Plan([place for node in nodes for place in gpu_placements(node.number, node.ranks, node.working)])
