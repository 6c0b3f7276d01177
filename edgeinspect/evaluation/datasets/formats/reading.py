"""All the readers share this limit on size, and this handling of errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edgeinspect.core.errors import DataError

MAX_LABEL_FILE_MB = 512


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever a damaged file makes its reader raise becomes a DataError that names the file."""
    if path.stat().st_size > MAX_LABEL_FILE_MB * 2**20:
        raise DataError(f"{path} is over {MAX_LABEL_FILE_MB} MB, the limit for a label file. Export it in parts.")
    try:
        yield
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except KeyError as error:
        raise DataError(f"{path}: an entry lacks {error}. Fix the file, or export it again.") from error
    except (ValueError, TypeError, AttributeError, LookupError, ArithmeticError, SyntaxError, RecursionError) as error:
        raise DataError(f"{path}: {error}. Fix the file, or export it again.") from error


def read_lines(path: Path) -> list[str]:
    with reading(path):
        return [line.strip() for line in path.read_text("utf-8-sig").splitlines()]
