"""The causes that are told in torch's terms."""

from envdoctor.model.actions import SetVariables, by_hand
from envdoctor.model.causes import NOT_THE_ENVIRONMENT, Layer
from envdoctor.registry.entries import cause
from envdoctor.vendors.nvidia.causes import SYNCHRONOUS

cause("torch.missing", Layer.FRAMEWORK, "torch is not installed in the examined interpreter", "Install torch.")
cause(
    "torch.cpu-build",
    Layer.FRAMEWORK,
    "torch was built without CUDA, and CUDA is wanted",
    "Install a CUDA build of torch.",
)
cause(
    "torch.arch-unsupported",
    Layer.FRAMEWORK,
    "torch has no kernels for this GPU",
    "Install a build of torch that has code for this GPU.",
)
cause(
    "torch.numpy-abi",
    Layer.FRAMEWORK,
    "torch or an extension was built for another major version of NumPy",
    "Install the NumPy that the package was built for, or a newer release of the package.",
)
cause(
    "torch.import-failed",
    Layer.FRAMEWORK,
    "Importing torch raises, crashes or hangs",
    "Reinstall torch and what it depends on.",
)
cause(
    "torch.companion-mismatch",
    Layer.FRAMEWORK,
    "torchvision, torchaudio or Triton was built for another torch or CUDA",
    "Install torch and its companions in one command, from one index.",
)
cause(
    "library.shadowed",
    Layer.LIBRARIES,
    "A wrong version of a CUDA library is loaded",
    "Take other CUDA installs off LD_LIBRARY_PATH, and install the nvidia-* wheels that torch asks for.",
)
cause(
    "toolkit.missing",
    Layer.EXTENSIONS,
    "Something must be compiled, and nvcc or CUDA_HOME is absent",
    "Install the CUDA toolkit of torch's CUDA version, or use a -devel base image, and set CUDA_HOME to it.",
)
cause(
    "toolkit.mismatch",
    Layer.EXTENSIONS,
    "nvcc does not fit torch's CUDA, the GPU or the host compiler",
    "Point CUDA_HOME at a toolkit of torch's CUDA version, with a GCC that it supports.",
)
cause(
    "toolkit.host-compiler",
    Layer.EXTENSIONS,
    "Triton and torch.compile find no C compiler, Python.h or libcuda to link",
    "Install a C compiler and the headers of this Python.",
)
cause(
    "kernel.wrong-result",
    Layer.WORK,
    "A kernel ran, and its numbers are wrong",
    "Do not trust results from this device. If other devices pass, reset or replace it; if all fail, "
    "reinstall torch and the libraries named here.",
)
cause(
    "collective.network",
    Layer.WORK,
    "The ranks cannot reach each other: a wrong interface or address, or a port in use",
    "Set NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME to an interface that every rank has and can reach, "
    "and use a free port.",
    by_hand("ip -brief address"),
)
cause(
    "collective.duplicate-gpu",
    Layer.WORK,
    "Two ranks use one GPU",
    "Start no more ranks on a node than it has GPUs, and call torch.cuda.set_device(LOCAL_RANK) in each.",
)
cause(
    "workload.bad-values",
    Layer.WORK,
    "NaN, infinite or out-of-range values tripped an assert",
    NOT_THE_ENVIRONMENT + "Find the first tensor that is not finite, with torch.autograd.set_detect_anomaly(True). "
    "Overflow in fp16, a high learning rate and a missing sigmoid are the usual sources.",
    SYNCHRONOUS,
)
cause(
    "workload.rank-desync",
    Layer.WORK,
    "The ranks called different collectives, or one was late",
    NOT_THE_ENVIRONMENT + "Look for work that only some ranks do, such as saving, evaluation or an uneven last batch. "
    "The variable below names the rank that differs.",
    (SetVariables((("TORCH_DISTRIBUTED_DEBUG", "DETAIL"),)),),
)
