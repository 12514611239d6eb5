"""Train the speech detector on what `tools.detector.material` made, on one core.

python -m tools.detector.train MATERIAL src/voxseal/audio/voicing.onnx [BATCHES]
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

from tools.detector.material import TAPE_FRAMES, TAPES, UNSURE
from voxseal.audio.filterbank import mel_energies
from voxseal.audio.recording import RATE
from voxseal.audio.voicing import (
    BANDS,
    LOOKAHEAD_STEPS,
    STATE_SIZE,
    STEP_FRAMES,
    RelativeEnergies,
)

BATCH, FRAMES = 32, 320
SPEECH_SHARE = 0.45
OTHER_SOUNDS = {"music": 0.3, "noise": 0.22, "creatures": 0.24, "effects": 0.12, "synthetic": 0.12}


class Network(nn.Module):
    """Convolutions find harmonics and formants at any pitch, and a GRU follows them in time."""

    def __init__(self):
        super().__init__()
        self.convolutions = nn.Sequential(
            nn.Conv2d(1, 16, (4, 5), stride=2, padding=(0, 2), bias=False),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, stride=2, padding=(0, 1), bias=False),
            nn.BatchNorm2d(32),
            nn.ReLU(),
        )
        self.mixing = nn.Sequential(nn.Linear(32 * BANDS // 4, 128), nn.LayerNorm(128), nn.ReLU())
        self.memory = nn.GRU(128, STATE_SIZE, batch_first=True)
        self.output = nn.Sequential(
            nn.Conv1d(STATE_SIZE, 16, LOOKAHEAD_STEPS + 1), nn.ReLU(), nn.Conv1d(16, 1, 1)
        )

    def logits(self, features, state):
        """`features` starts with one step of context, and `state` is the GRU's last outputs."""
        patterns = self.convolutions(features[:, None]).permute(0, 2, 3, 1).flatten(2)
        memories, _ = self.memory(self.mixing(patterns), state[None, :, -1].contiguous())
        memories = torch.cat([state, memories], dim=1)
        return self.output(memories.transpose(1, 2))[:, 0], memories[:, -LOOKAHEAD_STEPS:]

    def forward(self, features, state):
        logits, state = self.logits(features, state)
        return logits.sigmoid(), state


class Mixer:
    """Fresh examples from the tapes. The energies of unrelated sounds add."""

    def __init__(self, folder):
        self.tapes = {kind: dict(np.load(folder / f"{kind}.npz")) for kind in TAPES}
        self.random = np.random.default_rng(0)
        hiss = mel_energies(self.random.standard_normal(120 * RATE, dtype="f4"), bands=BANDS)
        # Dividing by the energies of white noise undoes the filterbank's pre-emphasis.
        self.white = hiss.mean(axis=0)
        self.hiss = hiss / self.white
        self.widths = np.diff(np.geomspace(720, 8700, BANDS + 1)).astype("f4") / 7980

    def power(self, spectrum):
        return spectrum / self.white @ self.widths + np.float32(1e-9)

    def batch(self):
        energies, labels = map(np.array, zip(*(self.example() for _ in range(BATCH)), strict=True))
        # The peak is never forgotten here, so that the network also meets quiet backgrounds.
        features = [RelativeEnergies(patience=np.inf)(each) for each in energies]
        features = np.pad(features, [(0, 0), (STEP_FRAMES, 0), (0, 0)])
        steps = labels.reshape(BATCH, -1, STEP_FRAMES)
        sure = (steps != UNSURE).all(axis=2)
        return map(torch.from_numpy, (features, steps.mean(axis=2, dtype="f4").clip(0), sure))

    def example(self):
        random = self.random
        spoken = random.random() < SPEECH_SHARE
        energies, labels = self.stretch("speech" if spoken else None)
        if random.random() < 0.25:  # It starts late, or ends early.
            cut = random.integers(FRAMES)
            gone = slice(cut) if random.random() < 0.5 else slice(cut, None)
            energies[gone], labels[gone] = 0, 0
        if random.random() < (0.6 if spoken else 0.35):
            energies += self.stretch(None)[0] * self.gain(-35, -1)
        if random.random() < 0.5:
            floor = self.white ** np.float32(random.uniform(0.2, 1))
            floor *= self.gain(-60, -5) / self.power(floor)
            energies += self.hiss[random.integers(len(self.hiss) - FRAMES) :][:FRAMES] * floor
        if random.random() < 0.1:  # A low sampling rate, or a codec's filter.
            energies[:, random.integers(56, 78) :] *= self.gain(-70, -30)
        return energies, labels

    def stretch(self, kind):
        """Part of a tape at a power near one, through a random microphone."""
        random = self.random
        tapes = self.tapes[kind or random.choice([*OTHER_SOUNDS], p=[*OTHER_SOUNDS.values()])]
        start = random.integers(TAPE_FRAMES - FRAMES)
        at = random.integers(len(tapes["labels"])), slice(start, start + FRAMES)
        decibels = random.normal(0, random.uniform(0, 8), 8)
        response = np.interp(np.linspace(0, 7, BANDS), range(8), decibels)
        energies = tapes["energies"][at] * (10 ** (response / 10)).astype("f4")
        energies /= self.power(energies.mean(axis=0))
        return energies, tapes["labels"][at].copy()

    def gain(self, low_db, high_db):
        return np.float32(10 ** (self.random.uniform(low_db, high_db) / 10))


def train(mixer, batches):
    network = Network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, batches, pct_start=0.08)
    state, losses = torch.zeros(BATCH, LOOKAHEAD_STEPS, STATE_SIZE), []
    for done in range(1, batches + 1):
        features, targets, sure = mixer.batch()
        # Half the examples follow another, so that the network recovers from any history.
        logits, state = network.logits(features, state.detach() * (torch.rand(BATCH, 1, 1) < 0.5))
        heard = slice(-LOOKAHEAD_STEPS)
        loss = nn.functional.binary_cross_entropy_with_logits(
            logits[:, LOOKAHEAD_STEPS:], targets[:, heard], sure[:, heard].float()
        )
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if not done % 200:
            print(f"{done} of {batches}: loss {np.mean(losses[-200:]):.4f}")
    return network.eval()


def main(material, out, batches=6000):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.onnx.export(
        train(Mixer(Path(material)), int(batches)),
        (torch.zeros(1, 2 * STEP_FRAMES, BANDS), torch.zeros(1, LOOKAHEAD_STEPS, STATE_SIZE)),
        out,
        input_names=["features", "state"],
        output_names=["probabilities", "next_state"],
        dynamic_axes={"features": {1: "frames"}, "probabilities": {1: "steps"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
