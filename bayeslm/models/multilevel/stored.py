"""What a result keeps of its blocks, from which it predicts without the data."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayeslm.conjugate.blocks import Sparse, Sums
from bayeslm.formula.design import Design
from bayeslm.models.multilevel.parts import Parts
from bayeslm.numerics.linalg import Array
from bayeslm.results.dataset import Variables
from bayeslm.results.result import Result

#: The dims of joint draws of log sigma_hat and the noise's standardised slopes.
NOISE_DRAWS = ("noise_draw_axis", "noise_term_axis")


class Stored(NamedTuple):
    """The blocks, the settings at each node, and the rows' sums."""

    parts: Parts
    z: Array
    sums: list[Sums]  # which all nodes share, unless the noise has settings
    undo: Array  # from the sums' columns E to the terms and the response

    def variables(self) -> Variables:
        """Its arrays end to end, and their shapes. They differ between a batch's regressions."""
        parts = self.parts
        arrays = [self.z, self.undo, parts.noise_frame, *(each.frame for each in parts.smooths)]
        arrays += [a for each in parts.groupings for a in (each.codes, each.frame)]
        for own in self.sums:
            within = _entries(own.within) if sparse.issparse(own.within) else own.within
            arrays += [own.R.reshape(-1, own.R.shape[-1]), _entries(own.between), within]
        return {
            "block_values": (("value_axis",), np.concatenate([a.ravel() for a in arrays])),
            "block_shapes": (("array_axis", "shape_axis"), np.array([a.shape for a in arrays])),
        }

    @classmethod
    def read(cls, result: Result) -> "Stored":
        """What :meth:`variables` gave."""
        shapes = result.read("block_shapes", ("array_axis", "shape_axis"))
        shapes = shapes[~np.isnan(shapes[:, 0])].astype(int)  # less the padding of a batch
        values, ends = result.read("block_values", ("value_axis",)), shapes.prod(1).cumsum()
        try:
            pieces = zip(np.split(values.astype(float, copy=False), ends), shapes, strict=False)
            return cls._of(result.record.design, [a.reshape(shape) for a, shape in pieces])
        except (ValueError, StopIteration):
            raise ValueError(
                "this posterior's block_values are damaged, or were cut; select only along term, "
                "and the dims of by= or dim="
            ) from None

    @classmethod
    def _of(cls, design: Design, found: list[Array]) -> "Stored":
        arrays, parts = iter(found), Parts.of(design)
        z, undo, noise_frame = next(arrays), next(arrays), next(arrays)
        curves = [replace(each, frame=next(arrays)) for each in parts.smooths]
        groupings = [replace(g, codes=next(arrays), frame=next(arrays)) for g in parts.groupings]
        sums = []
        parts = Parts(groupings, curves, parts.noise, noise_frame)
        K = parts.frame().shape[1] + len(undo)
        for R, between, within in zip(arrays, arrays, arrays, strict=True):
            r, count = int(len(R) ** 0.5), R.shape[1]
            within = within if within.shape == (K, K) else _matrix(within, (K, K))
            R, between = R.reshape(r, r, count), _matrix(between, (K, r * count))
            sums.append(Sums.of(R, between, within, parts.shapes))
        return cls(parts, z, sums, undo)


def _entries(matrix: Array | Sparse) -> Array:
    """The flat places of those that are not zero, over their values."""
    if sparse.issparse(matrix):
        own = sparse.coo_array(matrix)
        return np.array([np.ravel_multi_index(own.coords, own.shape), own.data])
    places = np.flatnonzero(matrix)
    return np.array([places, matrix.ravel()[places]])


def _matrix(entries: Array, shape: tuple[int, int]) -> Sparse:
    places, values = entries
    return sparse.coo_array((values, np.divmod(places.astype(int), max(shape[1], 1))), shape)
