"""Where the packages of the ML stack write."""

# Variables that lead away from the home folder, and so from the one that the guards put in its place.
HOME_OVERRIDES = r"(XDG_\w+|HF|TORCH|KERAS|TFHUB)_HOME|\w+_(CACHE|CACHE_(DIR|ROOT)|CONFIG_DIR)|MPLCONFIGDIR|WANDB_DIR"
