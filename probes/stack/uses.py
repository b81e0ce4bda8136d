"""Tiny real uses, for packages whose faults show only after their import. The matrix says whose each one is."""

from __future__ import annotations

from typing import Any


def _torch() -> Any:
    import torch

    torch.set_num_threads(1)  # The tensors are tiny, and OpenMP's threads do not survive a fork
    return torch


def optimizer_step() -> None:
    """An optimizer imports torch's compiler, and with it SymPy and mpmath."""
    torch = _torch()
    layer = torch.nn.Linear(2, 2)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    layer(torch.ones(2)).sum().backward()
    optimizer.step()


def _one_layer_model() -> Any:
    import transformers

    _torch()
    sizes = {"vocab_size": 32, "n_positions": 8, "n_embd": 8, "n_layer": 1, "n_head": 1}
    config = transformers.GPT2Config(bos_token_id=0, eos_token_id=0, **sizes)
    return transformers.GPT2LMHeadModel(config)


def _train_once(model: Any) -> None:
    tokens = _torch().ones(1, 4).long()
    model(input_ids=tokens, labels=tokens).loss.backward()


def language_model() -> None:
    _train_once(_one_layer_model())


def lora_adapter() -> None:
    import peft

    config = peft.LoraConfig(r=2, target_modules=["c_attn"], fan_in_fan_out=True)
    _train_once(peft.get_peft_model(_one_layer_model(), config))


def map_dataset() -> None:
    import datasets

    datasets.Dataset.from_dict({"x": [1, 2]}).map(lambda row: {"y": row["x"] * 2})[:2]


def suppress_boxes() -> None:
    import torchvision

    torch = _torch()
    torchvision.ops.nms(torch.tensor([[0.0, 0.0, 1.0, 1.0]]), torch.ones(1), 0.5)


def resample_audio() -> None:
    import torchaudio

    torchaudio.functional.resample(_torch().zeros(1, 160), 16000, 8000)


def decode_wav() -> None:
    import io
    import wave

    from torchcodec import decoders

    content = io.BytesIO()
    with wave.open(content, "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(bytes(3200))
    decoders.AudioDecoder(content.getvalue()).get_all_samples()


def graph_convolution() -> None:
    from torch_geometric.nn import GCNConv

    torch = _torch()
    GCNConv(2, 2)(torch.ones(2, 2), torch.tensor([[0], [1]]))
