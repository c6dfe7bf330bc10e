"""IPython's display protocol, for values that lie below `plotting` in the order of imports."""

from typing import ClassVar

import striate


class ShownAsPicture:
    """In a notebook, such a value appears as the picture that a public function draws of it."""

    # A name, so that neither `plotting` nor Matplotlib loads until a notebook asks.
    _drawn_by: ClassVar[str]

    def _repr_png_(self) -> bytes:
        return getattr(striate, self._drawn_by)(self)._repr_png_()
