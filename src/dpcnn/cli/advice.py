"""What would help a run with few rows most."""

_FEW_ROWS = 2_500
_TEACHER = "--teacher sentence-transformers/all-MiniLM-L6-v2 (that one is for English)"
_POOL = "--unlabeled DATA, with a few thousand texts like these"


def advice(rows: int, has_teacher: bool, has_pool: bool) -> str | None:
    if rows >= _FEW_ROWS:
        return None
    if has_teacher and has_pool:
        cure = "more labels would help most: `dpcnn suggest` picks the texts to label"
    elif has_teacher:
        cure = f"unlabelled text would help most: add {_POOL}"
    elif has_pool:
        cure = f"a teacher would help most: add {_TEACHER}"
    else:
        cure = f"a teacher and unlabelled text would help most: add {_TEACHER} and {_POOL}"
    return f"With only {rows:,} rows, {cure}."
