"""Gaudi behind the vendor interface. Importing this also registers its rules."""

from collections.abc import Sequence

from envdoctor.judging.outcomes import found
from envdoctor.model.actions import by_hand
from envdoctor.model.context import Context
from envdoctor.model.devices import Device, NodeDevices, Plan, Transport
from envdoctor.model.findings import Fix, Outcome
from envdoctor.model.matrix import Matrix
from envdoctor.registry.entries import subject, vendor
from envdoctor.registry.interfaces import Shortage, Vendor
from envdoctor.runner.observers import Examination
from envdoctor.vendors.gaudi.cards import all_cards, driver_release, free_cards, label, model_of, visible_cards
from envdoctor.vendors.gaudi.groups import communicator_groups
from envdoctor.vendors.gaudi.observation import observe_cards, variables_for
from envdoctor.vendors.gaudi.placement import plan_for_cards
from envdoctor.vendors.gaudi.presence import signs_of_gaudi
from envdoctor.vendors.gaudi.rules import cards, links, versions  # noqa: F401
from envdoctor.vendors.gaudi.targets import gaudi_generation, is_gaudi_release

subject("hpu", "Gaudi", 30)


@vendor
class Gaudi(Vendor):
    id = "gaudi"
    name = "Gaudi"
    kind = "hpu"
    order = 20
    product = "Gaudi"
    driver_examples = "1.21 for Gaudi"
    driver_probes = ("hpu.",)
    essential_checks = ("hpu.driver", "hpu.cards", "hpu.plugin")
    backend = "hccl"
    transports = (Transport({"HCCL_SOCKET_IFNAME": "lo"}, "collective.network"),)

    def observe(self, examination: Examination) -> None:
        pool, recorder, matrix, wanted = examination
        if not recorder.facts.is_of_a_build:
            observe_cards(pool, recorder, matrix, with_links=wanted("hpu.links"))

    def shares_devices(self, context: Context) -> bool:
        return not visible_cards(context)

    def signs(self, context: Context) -> list[str]:
        return signs_of_gaudi(context)

    def driver(self, context: Context) -> str | None:
        return driver_release(context)

    def devices(self, context: Context) -> list[Device]:
        return [Device(self.id, label(card), card.name or "Gaudi") for card in visible_cards(context)]

    def count(self, context: Context) -> tuple[int, int]:
        return len(free_cards(context)), len(all_cards(context))

    def absence(self, context: Context) -> Outcome:
        evidence = ["No card is visible", "--require hpu was given"]
        return found(context, "hpu.device-unavailable", "A Gaudi card is required, and cannot be used", evidence)

    def shortage(self, context: Context, wanted: int) -> Shortage | None:
        if len(visible_cards(context)) < wanted:
            return None
        # Unlike a GPU, a Gaudi card cannot be shared.
        return Shortage(
            "hpu.device-unavailable", fix=Fix("Free the cards that are busy or in reset.", by_hand("hl-smi"))
        )

    def parse_target(self, text: str, matrix: Matrix) -> Device | None:
        generation = gaudi_generation(text)
        return Device(self.id, None, f"Gaudi {generation}") if generation else None

    def is_driver_version(self, text: str) -> bool:
        return is_gaudi_release(text)

    def target_names(self, matrix: Matrix) -> dict[str, str]:
        return {name: name for name in ("gaudi2", "gaudi3")}

    def as_targets(self, context: Context) -> list[str]:
        models = (model_of(context, card) for card in visible_cards(context))
        return [f"gaudi{model.generation}" for model in models if model and model.generation]

    def groups(self, context: Context, devices: Sequence[str]) -> list[list[str]]:
        return [[label(card) for card in group] for group in communicator_groups(context)]

    def variables_for(self, context: Context, device: str) -> dict[str, str] | None:
        grouped = ((card, group) for group in communicator_groups(context) for card in group)
        return next((variables_for(card, group) for card, group in grouped if label(card) == device), None)

    def place(self, nodes: Sequence[NodeDevices]) -> Plan:
        return plan_for_cards(nodes)
