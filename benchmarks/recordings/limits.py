"""The limit on the size of an array that is read or built."""

from striate.model_zoo.utils.errors import StriateError

MAX_ARRAY_BYTES = 16 << 30


def check_array_size(byte_count: int, description: str) -> None:
    """Raise a `StriateError` if `byte_count` exceeds `MAX_ARRAY_BYTES`."""
    if byte_count > MAX_ARRAY_BYTES:
        raise StriateError(f"{description} takes {byte_count / 2**30:.0f} GiB, and the limit is 16 GiB.")
