"""Any result, read back: its labels, its record, and the kind that knows the rest."""

import math
import zlib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from bayeslm.conjugate.blocks import Sparse
from bayeslm.conjugate.law import Conjugate
from bayeslm.conjugate.marginals import Columns
from bayeslm.conjugate.posterior import Basis, Posterior
from bayeslm.data.arguments import positions, term_names
from bayeslm.data.labels import Batch, Dims, group_dims, plain_name, row_coords
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input, Precedent, Request
from bayeslm.limits import check_entries
from bayeslm.messages import listing, shown
from bayeslm.numerics.linalg import Array
from bayeslm.results.dataset import COEF, DRAWS, Variables, build
from bayeslm.results.record import Record, read_record
from bayeslm.results.stack import Part, stack

KINDS: dict[str, "Kind"] = {}
#: An attribute of each block of a lazy grid: how many regressions the whole grid has.
GRID_SIZE = "(grid size)"


@dataclass(frozen=True)
class Kind:
    """How to read one model's results. Making one registers it under its ``name``.

    Only ``read`` is needed; what is left out is done as for a plain regression. Each
    function sees one regression, unless the kind is ``batched``; a ``basis`` always does.
    """

    name: str
    #: The posterior of the result's terms and responses.
    read: Callable[["Result"], Posterior]
    #: How rows' means and noise follow from the coefficients.
    basis: Callable[["Result", Regression], Basis] | None = None
    #: How to read new data, if not by the fit's formula.
    rows: Callable[["Result", Input, Request], Regression] | None = None
    #: Each fitted row's law given the others.
    leave_one_out: Callable[["Result", Regression], Columns] | None = None
    #: The basis of a sparse matrix times the rows, if their means are not all in ``A B``.
    mixed: Callable[["Result", Regression, Sparse], Basis] | None = field(
        default=None, kw_only=True
    )
    #: The basis at some of the nodes, if that at all of them may be large.
    basis_at: Callable[["Result", Regression, slice], Basis] | None = field(
        default=None, kw_only=True
    )
    #: If the noise varies by row, each row's sigma, with an interval of some probability.
    noise: Callable[["Result", Regression, float], Columns] | None = field(
        default=None, kw_only=True
    )
    #: What each fitted row is measured from (n, q), and the residuals' scale if they have one.
    fitted: Callable[["Result", Regression], tuple[Array, Array | None]] | None = None
    #: Further parameters, with a first axis over the nodes of a mixture.
    settings: Callable[["Result"], Variables] | None = None
    #: The coming values of a series.
    forecast: Callable[..., Variables] | None = None
    #: For a posterior that moves in time: its last state, and the one that new rows meet.
    latest: Callable[[xr.Dataset], xr.Dataset] = lambda post: post
    ahead: Callable[[xr.Dataset], xr.Dataset] = lambda post: post
    #: If a dim of ``coef`` is no batch, but parts of one model: the result as rows meet it.
    together: Callable[[xr.Dataset], xr.Dataset] = field(default=lambda post: post, kw_only=True)
    #: What has no meaning for this model, each with the reason and a remedy.
    refuses: Mapping[str, str] = field(default_factory=dict)
    #: Whether the response is 0 or 1, so that a mean is a probability and no noise is free.
    binary: bool = False
    batched: bool = False
    #: Whether a wide factor's rows may reach it as a sparse matrix.
    sparse: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        KINDS[self.name] = self


@dataclass(frozen=True)
class Result:
    """A result, or any slice of one."""

    source: xr.Dataset
    kind: Kind
    terms: tuple[str, ...]
    responses: tuple[str, ...]
    batch: Batch
    records: list[Record]  # several if its regressions differ
    place: Mapping[Hashable, int] = field(default_factory=dict)  # in a batch that it came from

    @cached_property
    def record(self) -> Record:
        """The record, whose design all the regressions share."""
        if _lost_a_design(self.source):
            raise ValueError(
                "this Dataset joins posteriors whose levels, centring or settings differ, and "
                "has kept the design of only one. Use each on its own, or join them with "
                "xr.concat(..., data_vars='all') and then select one"
            )
        first = self.records[0]
        if any(other.design != first.design for other in self.records[1:]):
            raise ValueError(
                "this Dataset joins posteriors with different formulas, levels or "
                "centring; select one of them first"
            )
        return first

    @property
    def precedent(self) -> Precedent:
        """What it settles for later rows."""
        labels = self.batch.labels
        known = {dim: labels[dim] for dim in labels if dim in self.source.coords}
        return Precedent(self.record.design, known)

    @property
    def term_places(self) -> list[int]:
        """Where its terms lie among the whole model's."""
        return positions(self.terms, self.record.design.terms, "the posterior")

    def columns_of(self, terms: Sequence[str] | str) -> tuple[str, ...]:
        """The argument ``terms``, in which a factor or an interaction stands for its columns."""
        names, design = term_names(terms), self.records[0].design
        if design.formula is None or set(names) <= set(self.terms):
            return names
        whole = {}
        for term, places in design.columns.items():
            bare = [f.args[0] if f.kind in ("labels", "transform") else f for f in term]
            for factors in (bare, term):
                key = frozenset(f.text.strip("`") for f in factors)
                whole[key] = [design.terms[i] for i in places]
        keys = {name: frozenset(part.strip(" `") for part in name.split(":")) for name in names}
        found = ([name] if name in self.terms else whole.get(keys[name], [name]) for name in names)
        return tuple(name for own in found for name in own)

    @property
    def response_places(self) -> list[int]:
        """The same for its responses."""
        return positions(self.responses, self.record.design.responses, "the posterior", "response")

    @cached_property
    def posterior(self) -> Posterior:
        """Its posterior; for a kind that is not batched, see :meth:`each`."""
        if not self.kind.batched and self.is_void:
            raise ValueError("this regression has no posterior; select one that is not NaN")
        return self.kind.read(self)

    @property
    def is_void(self) -> bool:
        """Whether it stands for a regression that had no posterior."""
        return bool(np.isnan(self.source.variables["coef"].data).all())

    @property
    def grid_size(self) -> int:
        """How many regressions it has; or if it is a block, how many its grid has."""
        return int(self.source.attrs.get(GRID_SIZE, np.prod(self.batch.shape)))

    @property
    def _is_void_block(self) -> bool:
        return GRID_SIZE in self.source.attrs and self.is_void

    def require(self, action: str) -> None:
        """Refuse an ``action`` that has no meaning for this kind."""
        if reason := self.kind.refuses.get(action):
            raise ValueError(f"{action} refuses a result of {self.kind.name}: {reason}")

    def read(self, name: str, core: Dims = ()) -> Array:
        """A variable as (batch, core), whatever was transposed or selected."""
        variable = _variable(self.source, name)
        dims = self.batch.dims + core
        if variable.dims == dims:
            return np.asarray(variable.data)
        present = tuple(dim for dim in dims if dim in variable.dims)
        if len(present) < variable.ndim:
            raise ValueError(
                f"this is not a bayeslm posterior: {name} has the dims {variable.dims}"
            )
        if variable.dims != present:
            variable = variable.transpose(*present)
        values = np.asarray(variable.data).reshape([variable.sizes.get(dim, 1) for dim in dims])
        shape = self.batch.shape
        return np.broadcast_to(values, shape + values.shape[len(shape) :]) if shape else values

    def whole(self, action: str, *, responses: bool = True, together: bool = True) -> "Result":
        """The same, checked to be a whole model and put in the model's order."""
        design = self.record.design
        orders = {"term": _order(self.terms, design.terms, "terms", action)}
        if responses:
            orders["response"] = _order(self.responses, design.responses, "responses", action)
        moved = {dim: order for dim, order in orders.items() if order != list(range(len(order)))}
        post = self.source.isel(moved) if moved else self.source
        return self._changed(self.kind.together(post) if together else post)

    def latest(self) -> "Result":
        """The same, at its last time if it moves in time."""
        return self._changed(self.kind.latest(self.source))

    def ahead(self) -> "Result":
        """The whole model that new rows meet, for any of its responses."""
        return self._changed(self.kind.ahead(self.source)).whole("predict", responses=False)

    def _changed(self, post: xr.Dataset) -> "Result":
        return self if post is self.source else unpack(post)

    def reads_at_once(self, rows: Regression | None) -> bool:
        """Whether its regressions can be worked on together, with these rows or with none."""
        return self.kind.batched and (rows is None or self.kind.basis is None)

    def each(self, work: Callable[..., Variables], rows: Regression | None = None) -> Variables:
        """What ``work(result[, rows])`` gives; for each regression, unless batched."""
        if self.reads_at_once(rows) and not self._is_void_block:
            return work(self) if rows is None else work(self, rows)
        return self.one_by_one(work, rows)

    def one_by_one(
        self, work: Callable[..., Variables], rows: Regression | None = None
    ) -> Variables:
        """The same for any kind."""
        if not self.batch.dims:
            return work(self) if rows is None else work(self, rows)
        parts: list[Part] = []
        own_rows = rows is not None and rows.cell is not None
        for one, own, where in self.singles(rows):
            variables = work(one) if own is None else work(one, own)
            if not parts and rows is None:  # rows were counted as they were read
                size = 2 * sum(a.size for _, a in variables.values()) * math.prod(self.batch.shape)
                check_entries(size, "the answers", "select fewer regressions")
            parts.append(Part(tuple(one.place.values()), variables, where))
        sizes: dict[Hashable, int] = {"obs": len(rows.index)} if rows else {}
        return stack(parts, self.batch, sizes, own_rows)

    def singles(
        self, rows: Regression | None
    ) -> Iterator[tuple["Result", Regression | None, dict[Hashable, Array]]]:
        """Each regression that has a posterior; its own rows, or else all; and where those lie."""
        cells = rows.cells() if rows and rows.batch.dims else ()
        own: dict[tuple[int, ...], tuple[Regression | None, dict[Hashable, Array]]] = {
            place: (its_rows, {"obs": obs}) for place, obs, its_rows in cells
        }
        found = False
        for place in np.ndindex(self.batch.shape):
            where = dict(zip(self.batch.dims, place, strict=True))
            one = replace(unpack(self.source.isel(where)), place=where)
            its_rows, its_obs = own.get(place, (rows, {}))
            # A block may be all sea. One cell of NaN then gives the variables their shapes.
            if not any(place) and self._is_void_block:
                yield replace(one, kind=_VOID), its_rows, its_obs
                return
            if not one.is_void:
                found = True
                yield one, its_rows, its_obs
        if not found:
            raise ValueError("none of these regressions has a posterior")

    def over(self, core: Dims, columns: Columns) -> Variables:
        """Variables that each run over the batch and then over ``core``."""
        return {name: (self.batch.dims + core, values) for name, values in columns.items()}

    def labelled(
        self,
        variables: Variables,
        rows: Regression | None = None,
        prob: float | None = None,
        **labels: Any,
    ) -> xr.Dataset:
        """A Dataset with its labels and those of any ``rows``. A dim that it lacks is left out."""
        if prob is not None:  # as a percentage, which survives rounding a table
            labels["interval_pct"] = round(100 * prob, 10)
        used = {dim for dims, _ in variables.values() for dim in dims}
        batch = self.batch
        if not used.issuperset(batch.dims):
            batch = Batch.of(self.source, tuple(dim for dim in batch.dims if dim in used))
        has = self.source.variables["coef"].dims
        absent = [f"{dim}{end}" for dim in COEF if dim not in has for end in ("", "2")]
        labels = {"term": self.terms, "response": self.responses} | labels
        if rows is not None and rows.layout is not None:
            return rows.layout.arrange(build(variables, labels, [batch.coords], absent))
        obs = None if rows is None else row_coords(rows.index, self.source.coords)
        return build(variables, labels, [batch.coords, obs], absent)


def _void_law(result: Result) -> Conjugate:
    p, q = len(result.terms), len(result.responses)
    return Conjugate(*(np.full(shape, np.nan) for shape in [(p, q), (p, p), (q, q), ()]))


_VOID = KINDS.pop(Kind("void", _void_law, batched=True).name)  # no saved result is of this kind


def unpack(post: xr.Dataset, *, load: bool = True) -> Result:
    """Read the labels and the kind of any result, and ``load`` it if it is lazy."""
    if not isinstance(post, xr.Dataset):
        raise TypeError(
            f"expected a posterior, which is an xarray Dataset; got {type(post).__name__}"
        )
    texts = dict.fromkeys(np.ravel(_variable(post, "design").values).tolist())
    # A join leaves NaN for a cell that no part had, and a file then holds that as empty text.
    records = [read_record(text) for text in [t for t in texts if t and type(t) is str] or [""]]
    name, *others = dict.fromkeys(record.model for record in records)
    if others:
        raise ValueError(f"this Dataset joins results of {listing([name, *others])}; select one")
    if name not in KINDS:
        raise ValueError(
            f"this is a result of the model {shown(name)}, and the known ones are "
            f"{listing(KINDS)}. Import the module that defines it, or upgrade bayeslm"
        )
    if slashed := [name for name in (*post.dims, *post.coords) if name != plain_name(name)]:
        post = post.rename(dict(zip(slashed, group_dims(slashed), strict=True)))
    coef = _variable(post, "coef")  # after the format's check, as a newer one may lack it
    if load and not isinstance(coef.data, np.ndarray):
        post = post.compute()  # once, and not again for each variable
    design = records[0].design
    terms = _labels(post, "term", design.terms)
    responses = _labels(post, "response", design.responses)
    batch = Batch.of(post, tuple(dim for dim in coef.dims if dim not in COEF + DRAWS))
    return Result(post, KINDS[name], terms, responses, batch, records)


def design_ids(texts: Array) -> Array:
    """A hash of each ``design``, short enough to survive being saved as float32."""
    flat = texts.ravel().tolist()
    ids = {text: zlib.crc32(str(text).encode()) >> 8 for text in set(flat)}
    return np.array([ids[text] for text in flat], float).reshape(texts.shape)


def _lost_a_design(post: xr.Dataset) -> bool:
    """Whether some regression was fitted under another design than the one beside it."""
    if "design_id" not in post.variables:
        return False
    design, fitted = post.variables["design"], post.variables["design_id"]
    held = xr.Variable(design.dims, design_ids(design.values))
    return bool((abs((fitted - held).values) > 0).any())


def _variable(post: xr.Dataset, name: str) -> xr.Variable:
    if name not in post.variables:
        raise ValueError(f"this Dataset is not a bayeslm posterior: it lacks {listing([name])}")
    return post.variables[name]


def _labels(post: xr.Dataset, dim: str, known: list[str]) -> tuple[str, ...]:
    size = post.variables["coef"].sizes.get(dim, 1)
    if dim not in post.variables:
        return tuple(known) if size == len(known) == 1 else tuple(f"{dim} {i}" for i in range(size))
    labels = tuple(map(str, post.variables[dim].values.ravel().tolist()))
    if len(labels) != size:
        raise ValueError(f"this is not a bayeslm posterior: {dim} is not a dim of coef")
    return labels


def _order(have: tuple[str, ...], want: list[str], noun: str, action: str) -> list[int]:
    place = {name: i for i, name in enumerate(have)}
    if lacking := [name for name in want if name not in place]:
        raise ValueError(
            f"cannot {action}: this posterior lacks the {noun} {listing(lacking)}. A selection "
            "describes its own coefficients but is not a whole model. Use the full "
            "posterior, or fit a smaller model"
        )
    return [place[name] for name in want]
