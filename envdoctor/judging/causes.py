"""The causes that are told in terms that fit any vendor and framework."""

from envdoctor.model.actions import by_hand
from envdoctor.model.causes import Layer
from envdoctor.registry.entries import cause

cause(
    "gpu.out-of-memory",
    Layer.CARD,
    "The accelerator's memory is exhausted",
    "Stop other processes that hold its memory, or use less: a smaller batch, shorter sequences, a smaller type.",
    card_in_use=True,
)
cause(
    "driver.library-mismatch",
    Layer.DRIVER,
    "The driver's kernel module and its libraries are different versions",
    "Reboot the host, so that the kernel module of the installed driver is loaded.",
    by_hand("sudo reboot"),
)
cause(
    "system.cpu-architecture",
    Layer.FRAMEWORK,
    "The install is for another kind of CPU than the one that comes with the GPU",
    "Make the environment or the image on that kind of CPU.",
)
cause(
    "system.libc-too-old",
    Layer.FRAMEWORK,
    "The system's glibc or libstdc++ is older than a package needs",
    "Use a newer system or base image, or an older release of the package.",
)
cause(
    "library.damaged",
    Layer.LIBRARIES,
    "A native library is cut off or corrupt",
    "Reinstall its package, without the installer's cache.",
)
cause(
    "library.known-bad",
    Layer.LIBRARIES,
    "This combination of versions is known to be faulty",
    "Move to a version without the fault.",
)
cause(
    "package.missing",
    Layer.EXTENSIONS,
    "A package that is required is absent, or of another version",
    "Install the package.",
)
cause(
    "package.incompatible",
    Layer.EXTENSIONS,
    "Two installed packages do not fit: one uses what the other removed, changed or does not have yet",
    "Install releases of the two that were made for each other.",
)
cause(
    "package.overlap",
    Layer.EXTENSIONS,
    "Two packages own the same files, and that does harm",
    "Uninstall both, and install only one of them.",
)
cause(
    "package.import-failed",
    Layer.EXTENSIONS,
    "A package cannot be imported",
    "Reinstall the package.",
)
cause(
    "package.half-repaired",
    Layer.FRAMEWORK,
    "A repair by `envdoctor fix` was cut off, or is still at work",
    "Unless it is still at work, restore the environment, and then repair it again.",
)
cause(
    "system.library-missing",
    Layer.LIBRARIES,
    "A library of the operating system is absent",
    "Install the system's package that has the library.",
)
cause(
    "kernel.failed",
    Layer.WORK,
    "A kernel raised, crashed or hung",
    "Check again on an idle device. If it fails again, reinstall the package that the error names, "
    "and attach this report to a ticket there.",
)
cause(
    "host.out-of-memory",
    Layer.WORK,
    "The process was ended for lack of host memory",
    "Give the job more memory, or use fewer workers and load less at once.",
)
cause(
    "collective.shm",
    Layer.WORK,
    "/dev/shm is too small",
    "Give the container more shared memory: docker run --shm-size=8g, or in Kubernetes an emptyDir with "
    "medium: Memory at /dev/shm.",
)
cause(
    "collective.memlock",
    Layer.WORK,
    "The limit on locked memory is too low for InfiniBand",
    "Lift it where the job starts: docker run --ulimit memlock=-1, LimitMEMLOCK=infinity for slurmd or "
    "containerd, or memlock unlimited in /etc/security/limits.conf. srun passes on the submitting shell's limit, "
    "unless it has --propagate=NONE.",
    by_hand("ulimit -l unlimited"),
)
cause(
    "cluster.mismatch",
    Layer.WORK,
    "The nodes of one job differ in driver, packages or devices",
    "Give every node the same image, driver and variables, or leave the odd one out.",
)
cause(
    "cluster.node-missing",
    Layer.WORK,
    "A node or rank never arrived, or dropped out",
    "Read that node's own log, and check that every node starts the same command with the same address and count.",
)
cause(
    "probe.failed",
    Layer.OTHER,
    "One of the doctor's own probes, or a plug-in, broke",
    "What this probe looks at is unknown. Mend the plug-in, or report the error to the probe's authors.",
)
