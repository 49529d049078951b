"""Loads a world model that a user names as `package.module:name`."""

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.plugins import USER_CODE_ERRORS, load_plugin


class UserModel:
    """Wraps the named model, or the one that the named class or function makes, under that `name`."""

    def __init__(self, name: str) -> None:
        model = load_plugin(name, "model")
        try:
            if isinstance(model, type) or not hasattr(model, "predict"):
                model = model()
            self.name, self.predict = name, model.predict
        except USER_CODE_ERRORS as error:
            raise InputError(
                f"The model '{name}' cannot be made ({error!r}): name an object with a method `predict`, or "
                "a class or function that makes one without arguments."
            ) from error
