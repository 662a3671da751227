"""What scikit-learn asks of an estimator, written out, since importing its base classes takes a second."""

from dataclasses import dataclass, fields
from typing import Any, Self

from fedsom.base.errors import FedsomError, check_choice


class NotFittedError(FedsomError, AttributeError):
    """So that `hasattr(atlas, "clusters_")` is False before `fit`."""


@dataclass(eq=False, repr=False)
class EstimatorProtocol:
    """The parameters are the fields of the dataclass that derives from this one."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name. With `deep`, also those of an encoder object, as `encoder__name`."""
        parameters = {field.name: getattr(self, field.name) for field in fields(self)}
        encoder = parameters["encoder"]
        if deep and hasattr(encoder, "get_params"):
            parameters |= {f"encoder__{name}": value for name, value in encoder.get_params().items()}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters for the next `fit`."""
        for name in sorted(parameters, key=lambda name: "__" in name):  # an encoder comes before its parameters
            check_choice("An option", name, self.get_params())
            own, _, nested = name.partition("__")
            if nested:
                getattr(self, own).set_params(**{nested: parameters[name]})
            else:
                setattr(self, name, parameters[name])
        return self

    def __sklearn_clone__(self) -> Self:
        """An unfitted copy. The atlas in `like` stays fitted, since that is its use."""
        from sklearn.base import clone

        parameters = self.get_params(deep=False)
        like = parameters.pop("like")
        copies = {name: clone(value, safe=False) for name, value in parameters.items()}
        return type(self)(**copies).set_params(like=like)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        return Tags(
            estimator_type="clusterer",
            target_tags=TargetTags(required=False),
            transformer_tags=TransformerTags(preserves_dtype=["float32"]),
            input_tags=InputTags(sparse=True, categorical=True, string=True, allow_nan=True),
        )

    def changed_parameters(self) -> str:
        """As they would be typed."""
        values = self.get_params(deep=False)
        changed = [field.name for field in fields(self) if repr(values[field.name]) != repr(field.default)]
        return ", ".join(f"{name}={values[name]!r}" for name in changed)
