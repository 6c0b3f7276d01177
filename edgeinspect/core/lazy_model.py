"""The base of every pydantic model, and the field type that config and manifest share."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

Fraction = Annotated[float, Field(ge=0, le=1)]


class LazyModel(BaseModel):
    """Immutable. Its schema is built on first use, which keeps start-up short."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def model_rebuild(cls, **options: Any) -> bool | None:
        # Left alone, pydantic reads its first user's local variables. In a comprehension, that crashes Python 3.13.0.
        options["_parent_namespace_depth"] = 0
        return super().model_rebuild(**options)
