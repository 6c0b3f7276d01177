"""Chooses the parts whose pictures go to the page. Copying a picture takes the station's time."""

from edgeinspect.core.verdicts import PartResult, Verdict

PICTURE_EVERY_S = 0.2
PICTURE_BYTES_PER_S = 30e6


class PicturePacer:
    """Holds the last part and the last reject, uncopied, until it is their turn or a newer one replaces them.

    Rejects have their own turn, so that a fast line of good parts does not hide them.
    """

    def __init__(self) -> None:
        self._accept: PartResult | None = None
        self._reject: PartResult | None = None
        self._accept_due_at = self._reject_due_at = 0.0

    def offer(self, result: PartResult) -> None:
        if result.verdict is Verdict.ACCEPT:
            self._accept = result
        else:
            self._accept, self._reject = None, result

    def take(self, now: float, overdue_s: float = 0) -> PartResult | None:
        """Returns a part whose turn came at least `overdue_s` ago, if there is one."""
        if self._reject and now >= self._reject_due_at + overdue_s:
            result, self._reject = self._reject, None
            self._accept_due_at = self._reject_due_at = now + _pause_s(result)
        elif self._accept and now >= self._accept_due_at + overdue_s:
            result, self._accept = self._accept, None
            self._accept_due_at = now + _pause_s(result)
        else:
            return None
        return result

    def release(self) -> None:
        """Gives the held pictures' buffers back to the camera."""
        self._accept = self._reject = None


def _pause_s(result: PartResult) -> float:
    size_bytes = sum(view.picture.pixels.nbytes for view in result.views if view.picture)
    return max(PICTURE_EVERY_S, size_bytes / PICTURE_BYTES_PER_S)
