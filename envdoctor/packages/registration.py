"""Registers the rules, kernels and remedies of what builds on a framework."""

from envdoctor.packages import envelope, known_bad_rule, observation  # noqa: F401
from envdoctor.packages.bitsandbytes import kernels, remedies, rules  # noqa: F401
from envdoctor.packages.extensions import rules as extension_rules  # noqa: F401
from envdoctor.packages.stack import import_observation, import_rules, reading  # noqa: F401
from envdoctor.registry.entries import subject

subject("extension", "Extensions", 60)
subject("package", "Packages", 75)
subject("bnb", "bitsandbytes", 70, steps=("bnb.int8", "bnb.import"))
