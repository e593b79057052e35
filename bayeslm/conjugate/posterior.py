"""What every posterior can do, be it one conjugate law, a mixture of them, or draws."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias

import numpy as np

from bayeslm.conjugate.marginals import Columns, Marginals
from bayeslm.numerics.linalg import Array, norms, square_root

if TYPE_CHECKING:
    from bayeslm.conjugate.draws import Draws

Numbers: TypeAlias = Array | float


class Basis(NamedTuple):
    """Rows whose mean is ``A B + offset``, give or take a part that B does not decide.

    Variances are multiples of Sigma. If ``by_node``, each array has a first axis over the
    components of a mixture.
    """

    A: Array  # (..., n, p)
    noise: Array  # (..., n): an observation's variance about its mean
    offset: Array | None = None  # (..., n, q)
    variance: Array | None = None  # (..., n): that of the undecided part
    #: Joint draws (count, n) of that part at Sigma = 1, from a node, the count and a generator.
    shocks: Callable[[int, int, np.random.Generator], Array] | None = None
    by_node: bool = False

    def mean(self) -> tuple[Array, Numbers, Numbers]:
        """The arguments for :meth:`Posterior.linear` that give the rows' means."""
        offset = 0.0 if self.offset is None else self.offset
        return self.A, offset, 0.0 if self.variance is None else self.variance

    def indexed(self, pick: Callable[[Array], Array]) -> "Basis":
        """The basis after ``pick`` has indexed each array, seen as (..., n, columns)."""
        return self._replace(
            A=pick(self.A),
            noise=pick(self.noise[..., None])[..., 0],
            offset=None if self.offset is None else pick(self.offset),
            variance=None if self.variance is None else pick(self.variance[..., None])[..., 0],
        )


class Ellipsoid(NamedTuple):
    """For each response, the points ``centre + radius * root @ u`` with ``|u| <= 1``."""

    centre: Array  # (..., p, q)
    root: Array  # (..., q, p, r)
    radius: Array  # (...)

    @classmethod
    def holding(cls, centre: Array, root: Array, draws: Array, prob: float) -> "Ellipsoid":
        """Of this shape, and just wide enough to hold ``prob`` of ``draws`` (count, ..., p, q)."""
        # Scaled to unit length, so that a term in small units is not taken for a fixed one.
        sizes = norms(root)[..., None]
        units = sizes + (sizes == 0)
        shape = np.nan_to_num(root / units)
        shape = square_root(shape) if shape.shape[-1] > shape.shape[-2] else shape
        axes, lengths, _ = np.linalg.svd(shape, full_matrices=False)
        whitener = axes / units / np.where(lengths > 1e-10, lengths, np.inf)[..., None, :]
        scores = np.moveaxis(draws - centre, (0, -1), (-2, -3)) @ whitener
        radii = np.quantile(np.nan_to_num(norms(scores)), prob, axis=-1)
        # The responses share one radius, so each root takes up the difference.
        radius = np.asarray(radii.mean(-1))
        stretch = radii / np.where(radius > 0, radius, 1.0)[..., None]  # a void cell has none
        return cls(centre, sizes * axes * (lengths * stretch[..., None])[..., None, :], radius)


class Posterior(ABC):
    """The joint law of the coefficients B (..., p, q) and the noise covariance Sigma."""

    @property
    @abstractmethod
    def components(self) -> int:
        """How many laws or draws it holds for each regression."""

    @abstractmethod
    def linear(self, A: Array | None, offset: Numbers = 0.0, variance: Numbers = 0.0) -> Marginals:
        """The law of each entry of ``A B + offset``, plus noise of ``variance`` times Sigma.

        None stands for the identity.
        """

    @abstractmethod
    def combine(self, terms: Array | None, responses: Array | None = None) -> Self:
        """The posterior of ``terms @ B @ responses'``, and of the noise to match."""

    @abstractmethod
    def noise(self, prob: float) -> Columns:
        """Each response's sigma (..., q): estimate, mean and equal-tailed interval."""

    @abstractmethod
    def noise_moments(self) -> tuple[Array, Array]:
        """The means (..., q, q) of Sigma and of its inverse."""

    @abstractmethod
    def covariance(self) -> Array:
        """The covariance (..., p, q, p, q) of B."""

    @abstractmethod
    def log_density(self, coef: Array) -> Array:
        """The log density of B at ``coef`` (..., p, q)."""

    @abstractmethod
    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> "Draws":
        """Joint draws of B and Sigma, along new first axes of this ``shape``."""

    @abstractmethod
    def leave_one_out(self, basis: Basis, Y: Array) -> Columns:
        """Each fitted row's ``log_density`` (..., n, 1) and ``pit``, given the other rows."""

    @property
    def cells(self) -> int:
        """How many regressions it holds, if each has several components."""
        return 1

    @property
    def error_variance(self) -> float:
        """An error's, over sigma**2; not 1 if the errors are Student t."""
        return 1.0

    def take(self, cells: Array) -> Self:
        """Some regressions of a batch, by their places once it is flattened."""
        raise NotImplementedError

    def predict(self, basis: Basis, noisy: bool) -> Marginals:
        """The law of each row's observation, or of its mean."""
        A, offset, variance = basis.mean()
        return self.linear(A, offset, variance + basis.noise if noisy else variance)

    @abstractmethod
    def ellipsoid(self, prob: float) -> Ellipsoid:
        """A region that holds each response's coefficients with probability ``prob``."""
