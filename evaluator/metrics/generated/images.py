"""Metrics of generated images. Prompts 1 and 2 are two wordings of one objective, 3 and 4 of the next."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evaluator.arrays import np
from evaluator.items import Item
from evaluator.metrics.base import Floats, Metric, Rows, SetMetric, share
from evaluator.metrics.generated.frechet import frechet_distance

_MOST_COMPARED_PROMPTS, _MOST_COMPARED_IMAGES = 100, 20
# At 2, one varied set draws level with a run that is half right, where there are only three kinds of prompt.
_MISTAKEN_WEIGHT = 3


@dataclass(frozen=True)
class ImageSets:
    """One prompt's generated and real images, a row each."""

    generated: Any
    real: Any


def _objectives(
    items: Sequence[Item], sets: Sequence[ImageSets], *, official: bool
) -> list[dict[int, ImageSets]]:
    """The sets of each objective, by position among the items."""
    order = sorted(range(len(items)), key=lambda position: items[position].inputs["number"])
    pairs = [order[start : start + 2] for start in range(0, len(order), 2)]
    if not official:
        return [{position: sets[position] for position in pair} for pair in pairs]
    # The official loop stops half-way, and takes the first prompt's real images for both.
    return [
        {position: ImageSets(sets[position].generated, sets[pair[0]].real) for position in pair}
        for pair in pairs[: (len(order) // 2 + 1) // 2]
    ]


def _unit(vectors: Floats) -> Floats:
    return share(vectors, np.linalg.norm(vectors, axis=1, keepdims=True))


class _OverObjectives(Metric):
    reads = "encoder"
    word: str

    def __init__(self, *, official: bool) -> None:
        self.is_official = official
        self.name = self.word if official else f"{self.word}_all"
        self.title = self.word.capitalize() + ("" if official else " (all)")

    @abstractmethod
    def of_objective(self, prompts: Sequence[ImageSets]) -> float | None: ...

    def statistics(self, items: Sequence[Item], answers: Sequence[ImageSets]) -> Rows:
        rows = np.zeros((len(items), 2))
        for objective in _objectives(items, answers, official=self.is_official):
            score = self.of_objective(list(objective.values()))
            if score is not None:
                rows[list(objective)] = score, 1
        return rows


class Fidelity(_OverObjectives):
    word, range = "fidelity", (0, 1000)

    def of_objective(self, prompts: Sequence[ImageSets]) -> float:
        return 1000 / (
            1 + sum(frechet_distance(prompt.generated, prompt.real) for prompt in prompts) / len(prompts)
        )


class Agreement(_OverObjectives):
    word, range = "agreement", (-1, 1)

    def of_objective(self, prompts: Sequence[ImageSets]) -> float | None:
        if len(prompts) < 2:
            return None
        return float((_unit(prompts[0].generated) @ _unit(prompts[1].generated).T).mean())


class Diversity(_OverObjectives):
    word, range = "diversity", (0, 2)

    def of_objective(self, prompts: Sequence[ImageSets]) -> float:
        from scipy.spatial.distance import pdist

        return float(np.mean([pdist(_unit(prompt.generated)).mean() for prompt in prompts]))


class EnergyDistance(Metric):
    """Székely's, without bias, on features of length 1, plus a charge for not following the prompt.

    The distance alone is won by one varied set for all prompts. So a set is also charged for the share of
    other prompts whose real images are nearer to it than its own. Whatever a run that ignores the prompt
    shows, that is half of them on average.
    """

    name, title, reads, direction = "energy_distance", "Energy distance", "encoder", "lower"
    range, version = (-4, 4 + _MISTAKEN_WEIGHT), 2

    def statistics(self, items: Sequence[Item], answers: Sequence[ImageSets]) -> Rows:
        from scipy.spatial.distance import cdist, pdist

        rows = np.ones((len(items), 2))
        for row, sets, mistaken in zip(rows, answers, _shares_nearer(items, answers), strict=True):
            generated, real = _unit(sets.generated), _unit(sets.real)
            distance = 2 * cdist(generated, real).mean() - pdist(generated).mean() - pdist(real).mean()
            row[0] = distance + _MISTAKEN_WEIGHT * mistaken
        return rows


def _shares_nearer(items: Sequence[Item], answers: Sequence[ImageSets]) -> list[float]:
    """For each prompt's generated images, the share of other prompts whose real ones are nearer to them."""
    from scipy.spatial.distance import pdist

    real = [_unit(sets.real[:_MOST_COMPARED_IMAGES].astype(float)) for sets in answers]
    spreads = np.array([pdist(images).mean() for images in real])
    by_key = sorted(range(len(items)), key=lambda position: items[position].key)
    compared = by_key[:: math.ceil(len(items) / _MOST_COMPARED_PROMPTS)]
    compared_images = np.vstack([real[position] for position in compared])
    sizes = np.array([len(real[position]) for position in compared])

    shares: list[float] = []
    for position, sets in enumerate(answers):
        generated = _unit(sets.generated.astype(float))
        to_own = 2 * _mean_distances(generated, real[position]).mean() - spreads[position]
        totals = np.add.reduceat(_mean_distances(generated, compared_images), sizes.cumsum() - sizes)
        to_compared = 2 * totals / sizes - spreads[compared]
        # Prompts with the same real images are equally near, but for rounding.
        nearer = np.count_nonzero(to_compared < to_own - 1e-6)
        shares.append(nearer / max(len(compared) - (position in compared), 1))
    return shares


def _mean_distances(generated: Floats, real: Floats) -> Floats:
    """Of each real image to the generated ones. With features of length 1, one product gives them all."""
    distances: Floats = np.sqrt((2 - 2 * generated @ real.T).clip(min=0)).mean(axis=0)
    return distances


class Fbd(SetMetric):
    reads, direction, range = "encoder", "lower", (0, math.inf)

    def __init__(self, *, official: bool) -> None:
        self.is_official = official
        self.name, self.title = ("fbd", "FBD") if official else ("fbd_all", "Fréchet distance (all)")

    def score(self, items: Sequence[Item], answers: Sequence[ImageSets]) -> float:
        generated, real = [], []
        for objective in _objectives(items, answers, official=self.is_official):
            first, *rest = objective.values()
            generated += [prompt.generated for prompt in (first, *rest)]
            real += [
                first.real,
                *(prompt.real for prompt in rest if not np.array_equal(prompt.real, first.real)),
            ]
        return frechet_distance(np.vstack(generated), np.vstack(real))


class Fid(SetMetric):
    name, title, reads, direction = "fid", "FID", "inception", "lower"
    range = (0, math.inf)

    def score(self, items: Sequence[Item], answers: Sequence[ImageSets]) -> float:
        """Each real image counts once, however many prompts it serves."""
        real = {
            name: vector
            for item, answer in zip(items, answers, strict=True)
            for name, vector in zip(item.reference_media, answer.real, strict=True)
        }
        return frechet_distance(
            np.vstack([answer.generated for answer in answers]), np.vstack(list(real.values()))
        )


class Ssim(Metric):
    """Each generated image against the most similar real image of its prompt."""

    name, title, reads = "ssim", "SSIM", "pixels"
    range = (-1, 1)

    def statistics(self, items: Sequence[Item], answers: Sequence[ImageSets]) -> Rows:
        from skimage.metrics import structural_similarity

        def best(image: Any, real: Any) -> float:
            ours, options = image.astype(np.float32), {"channel_axis": -1, "data_range": 255}
            return float(
                max(structural_similarity(ours, image.astype(np.float32), **options) for image in real)
            )

        return np.array(
            [[np.mean([best(image, answer.real) for image in answer.generated]), 1] for answer in answers]
        )
