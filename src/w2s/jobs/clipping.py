"""The message for pixels that an integer output type cannot represent."""


def describe_clipping(clipped_count: int) -> str:
    subject = "1 pixel was" if clipped_count == 1 else f"{clipped_count:,} pixels were"
    return f'{subject} clipped to the range of the data type. `dtype="float32"` avoids clipping.'
