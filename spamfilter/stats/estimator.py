"""What the fitted models share: settings, remembered columns, and scikit-learn's protocol.

Nothing here needs scikit-learn. It is imported only inside methods that it alone calls. Where
its metadata routing is on, every model asks for `sample_weight`.
"""

import inspect
import sys
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from . import tables
from .tables import Table


class Estimator:
    """A model whose constructor keeps each argument, unchanged, under its own name."""

    n_features_in_: int
    feature_names_in_: NDArray[np.object_]

    # What scikit-learn is told: the kind of model, and its `InputTags`.
    _kind: ClassVar[str]
    _input: ClassVar[dict[str, bool]] = {}
    # Whether it is meant for other data than the real-valued blobs that scikit-learn scores it on.
    _discrete: ClassVar[bool] = False

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments. None is itself a model, so `deep` changes nothing."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        """Change the constructor's arguments. The next `fit` checks and uses them."""
        known = self.get_params()
        for name in params.keys() - known.keys():
            raise ValueError(f"{type(self).__name__} has no {name!r}: it takes {', '.join(known)}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        changed = (
            f"{name}={getattr(self, name)!r}"
            for name, parameter in inspect.signature(type(self)).parameters.items()
            if repr(getattr(self, name)) != repr(parameter.default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils  # type: ignore[import-untyped]

        classifier = utils.ClassifierTags(poor_score=self._discrete)
        return utils.Tags(
            estimator_type=self._kind,
            target_tags=utils.TargetTags(required=self._kind != "density_estimator"),
            classifier_tags=classifier if self._kind == "classifier" else None,
            regressor_tags=utils.RegressorTags() if self._kind == "regressor" else None,
            input_tags=utils.InputTags(**self._input),
        )

    def get_metadata_routing(self) -> Any:
        """Ask for `sample_weight`, where scikit-learn's metadata routing is turned on."""
        from sklearn.utils import metadata_routing  # type: ignore[import-untyped]

        request = metadata_routing.MetadataRequest(owner=type(self).__name__)
        for method in request.fit, request.partial_fit, request.score:
            method.add_request(param="sample_weight", alias=True)
        return request

    @property
    def _fitted(self) -> bool:
        return hasattr(self, "n_features_in_")

    def _require_fitted(self) -> None:
        if not self._fitted:
            # scikit-learn's own error is a ValueError too, and only its users can be catching it.
            error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", ValueError)
            raise error(f"this {type(self).__name__} has learned nothing: call fit first")

    def _table(self, X: Table, name: str) -> Table:
        return tables.table(X, name, sparse=self._input.get("sparse", False))

    def _rows(self, X: Table, name: str = "X", *, afresh: bool = False) -> Table:
        """X as a table. Unless it starts a new fit, its columns must be the remembered ones."""
        if afresh:
            rows = self._table(X, name)
            if not rows.shape[0]:
                raise ValueError(f"{name} has no rows to learn from")
            return rows
        self._require_fitted()
        if hasattr(self, "feature_names_in_"):
            tables.require_columns(X, name, self.feature_names_in_.tolist())
        rows = self._table(X, name)
        if rows.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {rows.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return rows

    def _remember_columns(self, X: Table, rows: Table) -> None:
        """Start a new fit. Call this after every check, so that a refused fit changes nothing."""
        self.n_features_in_ = rows.shape[1]
        names = tables.column_names(X)
        if names is None:
            vars(self).pop("feature_names_in_", None)
        else:
            self.feature_names_in_ = np.fromiter(names, dtype=object)
