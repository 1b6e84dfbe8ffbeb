"""Measure the attention keys and values of a Whisper model's padding. This is done once per model."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tracekit.audio.decoding import SAMPLE_RATE, load_audio
from tracekit.audio.log_mel import HOP
from tracekit.recognizers.whisper.fast.growing_mel import POSITIONS, GrowingMel
from tracekit.recognizers.whisper.fast.network import load_whisper
from tracekit.recognizers.whisper.fast.padding import CENTRES, POOL_STARTS
from tracekit.traces import Clip
from tracekit.util.files import sample_folder

CLIP_SECONDS = (0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 9)
GAINS, NOISES = (1, 0.3, 0.1), (0.003, 0.03, 0.1, 0.01)  # Noise as a share of the speech's level.
KMEANS_ROUNDS = 5


def _clips() -> Iterator[np.ndarray]:
    """Short stretches of the packaged speech, at several levels and with room noise."""
    speech = load_audio(Clip(str(sample_folder() / "calibration.opus")))
    random, start = np.random.default_rng(0), 0
    for index, seconds in enumerate(CLIP_SECONDS):
        clip = np.roll(speech, -start)[: int(seconds * SAMPLE_RATE)]
        noise = random.normal(0, speech.std() * NOISES[index % len(NOISES)], len(clip))
        yield ((clip + noise) * GAINS[index % len(GAINS)]).astype(np.float32)
        start += len(clip)


def calibration_tokens(source: Path) -> Tensor:
    """Some of the packaged text, as tokens of the checkpoint in `source`."""
    from transformers import AutoTokenizer

    text = " ".join((sample_folder() / "sentences.txt").read_text(encoding="utf-8").splitlines()[:240:80])
    return torch.tensor(AutoTokenizer.from_pretrained(source).encode(text))


def calibration_passes(whisper: Any, tokens: Tensor, every: int = 1) -> Iterator[int]:
    """Run Whisper on each clip, or on every n-th, for the caller's hooks. Yields the positions that held audio."""
    for clip in list(_clips())[::every]:
        mel = torch.from_numpy(GrowingMel(whisper.config.num_mel_bins)(clip, POSITIONS)).to(tokens.device)
        whisper.model(mel.T[None], decoder_input_ids=tokens[None], use_cache=False)
        yield len(clip) // (2 * HOP)


def _measure(whisper: Any, tokens: Tensor) -> tuple[Tensor, Tensor]:
    """For every attention over the audio: the padding's mean keys and values, and its queries' second moment."""
    attentions = [layer.self_attn for layer in whisper.model.encoder.layers]
    attentions += [layer.encoder_attn for layer in whisper.model.decoder.layers]
    seen: dict[Any, Tensor] = {}
    for attention in attentions:
        for projection in (attention.q_proj, attention.k_proj, attention.v_proj):
            projection.register_forward_hook(lambda module, _, output: seen.__setitem__(module, output[0]))

    def heads(projection: Any) -> Tensor:
        return seen[projection].unflatten(-1, (-1, attentions[0].head_dim)).transpose(0, 1)

    total, weight, moments = [torch.zeros(()).to(tokens.device)] * 3
    for live in calibration_passes(whisper, tokens):
        is_padding = (torch.arange(POSITIONS, device=tokens.device) > live + 10)[:, None] + 1e-6
        total = total + is_padding * torch.stack([torch.stack([heads(a.k_proj), heads(a.v_proj)]) for a in attentions])
        weight = weight + is_padding
        queries = [heads(attention.q_proj)[:, : live + 20] for attention in attentions]
        moments = moments + torch.stack([q.mT @ q / q.shape[1] for q in queries])
    return total / weight, moments


def _pool(memory: Tensor, moment: Tensor) -> tuple[Tensor, Tensor]:
    """Cluster each head's keys by k-means. Return the clusters' mean keys and values, and their sizes.

    Two keys count as close when real queries give them similar scores. The first centres are chosen far apart,
    so that the few keys that draw most attention get clusters of their own.
    """
    points = memory[0] @ torch.linalg.cholesky(moment + 1e-4 * moment.amax() * torch.eye(moment.shape[-1]).to(moment))
    points = points - points.mean(dim=1, keepdim=True)
    distances, heads = torch.cdist(points, points), torch.arange(len(points))
    chosen, nearest = [torch.zeros_like(heads).to(points.device)], distances[:, 0]
    for _ in range(CENTRES - 1):
        chosen.append(nearest.argmax(dim=1))
        nearest = torch.minimum(nearest, distances[heads, chosen[-1]])
    centres = points[heads[:, None], torch.stack(chosen, dim=1)]
    for _ in range(KMEANS_ROUNDS):
        members = torch.nn.functional.one_hot(torch.cdist(points, centres).argmin(dim=-1), CENTRES).to(points).mT
        sizes = members.sum(dim=-1, keepdim=True)
        shares = members / sizes.clamp(min=1)
        centres = torch.where(sizes > 0, shares @ points, centres)
    return shares @ memory, sizes[..., 0]


def calibrate(source: Path, target: Path, device: str = "cpu") -> None:
    """Measure the transformers checkpoint in `source`, and write the arrays that `Padding` reads into `target`."""
    means, moments = _measure(load_whisper(source).to(device), calibration_tokens(source).to(device))
    pools = [
        [_pool(mean[:, :, start:], moment) for mean, moment in zip(means, moments, strict=True)]
        for start in POOL_STARTS
    ]
    np.save(target / "means.npy", means.cpu().numpy())
    for index, name in enumerate(("pooled", "sizes")):
        np.save(target / f"{name}.npy", np.array([[pool[index].cpu().numpy() for pool in row] for row in pools]))
