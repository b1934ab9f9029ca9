"""Bytes to text, and text to whole lines."""

import codecs
import logging
from collections.abc import Iterable, Iterator
from itertools import chain

from dpcnn.data.source import MAX_ROW_CHARACTERS, Source
from dpcnn.errors import DPCNNError

log = logging.getLogger("dpcnn")

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32")
# What Windows and Excel write, country by country. Rarer code pages fit any bytes, damaged ones too.
_WINDOWS = ("cp874", "cp932", "cp949", "big5", "gb18030", *(f"cp{page}" for page in range(1250, 1258)))
_LATIN_2 = ("iso8859-2",)  # so like cp1250 that it would pass for it, with some letters wrong
_LEAST_CONFIDENCE = 0.05  # two-line files in those got 0.05 or more, and files in other code pages 0.04 or less


def choose_encoding(sample: bytes, source: Source) -> str:
    """Return the encoding that was declared, or that chardet finds. Anything unclear is held to UTF-8."""
    if source.encoding:
        return known_encoding(source.encoding)
    import chardet

    usual = _UNICODE + _WINDOWS + _LATIN_2
    found = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=usual, compat_names=False)
    name = found["encoding"] or "ascii"
    if name in ("ascii", "utf-8", "utf-8-sig") or found["confidence"] < _LEAST_CONFIDENCE or _is_damaged_utf8(sample):
        return known_encoding("utf-8")
    log.info("Reading %s as %s. If that is wrong, pass --encoding.", source, name)
    return name


def _is_damaged_utf8(sample: bytes) -> bool:
    """English with one cut character is a confident Windows-1252 to chardet, which would garble all the others."""
    text = sample.decode("utf-8", "replace")
    broken = text.count("\N{REPLACEMENT CHARACTER}")
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return 0 < broken <= beyond_ascii - broken and b"\0" not in sample[:100]  # UTF-16 has zeros


def known_encoding(name: str) -> str:
    """Return Python's name for an encoding; for UTF-8, the one that drops a byte-order mark."""
    try:
        "a".encode(name)
    except (LookupError, UnicodeError) as error:
        raise DPCNNError(f"Unknown encoding {name!r}. Try --encoding utf-8, utf-16, gb18030 or cp1252.") from error
    encoding = codecs.lookup(name).name
    return "utf-8-sig" if encoding == "utf-8" else encoding


def decode(pieces: Iterable[bytes], encoding: str, source: Source) -> Iterator[str]:
    """Yield the text of each piece. A byte that does not fit is an error that gives its line."""
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    for piece in chain(pieces, [b""]):
        try:
            text = decoder.decode(piece, final=not piece)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object.count(b"\n", 0, error.start)
            raise undecodable(f"Line {line} of {source}", encoding) from error
        line += text.count("\n")
        yield text


def undecodable(place: str, encoding: str) -> DPCNNError:
    return DPCNNError(
        f"{place} is not {encoding.removesuffix('-sig')} text. If a character there is cut or damaged, mend it. "
        "If the file has another encoding, name it with --encoding, or save it as UTF-8."
    )


def passages(texts: Iterable[str], source: Source) -> Iterator[str]:
    """Yield the lines that each text completes, as one string in which every line ends with a line feed."""
    line = 1
    unfinished: list[str] = []
    unfinished_size = 0
    for text in texts:
        end = text.rfind("\n") + 1
        if unfinished_size + (text.find("\n") if end else len(text)) > MAX_ROW_CHARACTERS:
            raise DPCNNError(
                f"Line {line} of {source} is longer than the limit of {MAX_ROW_CHARACTERS:,} characters. "
                "Save one text per row, for instance as JSON Lines."
            )
        if end:
            passage = "".join([*unfinished, text[:end]])
            unfinished, unfinished_size = [], 0
            yield _without_marks(passage)
            line += passage.count("\n")
        unfinished.append(text[end:])
        unfinished_size += len(text) - end
    if last := "".join(unfinished).removesuffix("\x1a"):  # the end-of-file mark of DOS
        yield _without_marks(last + "\n")


def _without_marks(passage: str) -> str:
    """Files that were joined end to end have a byte-order mark where each began."""
    return passage.removeprefix("\ufeff").replace("\n\ufeff", "\n") if "\ufeff" in passage else passage


def split_lines(passage: str) -> list[str]:
    """Split at line ends only; `str.splitlines` would also split a text at a form feed or U+2028."""
    if "\r" in passage:
        passage = passage.replace("\r\n", "\n")
    return passage.split("\n")[:-1]
