"""Cut a text into blocks of whole lines, and work on blocks in order on several threads."""

import codecs
import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any, TypeVar

from sdrml._core.checks import format_bytes
from sdrml._core.threads import thread_count
from sdrml.datasets.source import BLOCK, ReadError, Source
from sdrml_ext.records import byte_range, count_lines

Item = TypeVar("Item")
Result = TypeVar("Result")

LAST_ASCII = 127
MAX_ROW = 1 << 28  # bytes in one line, or in one row of several lines


def text_blocks(source: Source, encoding: str) -> Iterator[bytes]:
    """The text as UTF-8 with no BOM, in blocks of whole lines. Lines end in LF or CRLF, as they were written."""
    is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    ends_lines_with_cr = b"\r" in source.head[:-1] and b"\n" not in source.head
    file: IO[Any] = source.file
    if ends_lines_with_cr or not is_utf8:
        file = io.TextIOWrapper(file, encoding, newline=None if ends_lines_with_cr else "\n")
    prefix = codecs.BOM_UTF8
    try:
        while block := _whole_lines(source, file):
            block = (block.encode() if isinstance(block, str) else block).removeprefix(prefix)
            prefix = b""
            lowest, highest = byte_range(block)
            if highest > LAST_ASCII:
                block.decode()  # only to check it
            if lowest == 0:
                raise UnicodeError("it has NUL characters")
            yield block if block.endswith(b"\n") else block + b"\n"
    except UnicodeError as error:
        cause = f"it is not {encoding} text ({error}); save it as UTF-8, or give its encoding"
        raise ReadError(source.path, cause) from None


def _whole_lines(source: Source, file: IO[Any]) -> Any:
    """The next block, up to the end of a line. A plain file is looked into first, which spares a copy."""
    can_look_ahead = source.is_plain_file and file is source.file
    if can_look_ahead:
        start = file.tell()
        file.seek(start + BLOCK)
    elif source.is_live:  # the whole lines that have arrived, or else the next one
        if isinstance(file, io.BufferedReader) and (n_bytes := file.peek().rfind(b"\n") + 1):
            return file.read(n_bytes)
        block = file.read(0)
    else:
        block = file.read(BLOCK)
    rest = file.readline(MAX_ROW)
    if len(rest) == MAX_ROW:
        raise ReadError(source.path, f"it has a line of over {format_bytes(MAX_ROW)}")
    if not can_look_ahead:
        return block + rest
    file.seek(start)
    return file.read(BLOCK + len(rest))


def numbered_blocks(source: Source, encoding: str) -> Iterator[tuple[bytes, int]]:
    """Each block with plain newlines, and the number of its first line."""
    line = 1
    for block in text_blocks(source, encoding):
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        yield block, line
        line += count_lines(block)


def numbered_lines(source: Source, encoding: str) -> Iterator[tuple[int, str]]:
    """Each line that is not empty, with its number, and without the blanks around it."""
    for block, first_line in numbered_blocks(source, encoding):
        for line, text in enumerate(map(str.strip, block.decode().split("\n")), first_line):
            if text:
                yield line, text


def map_in_order(task: Callable[[Item], Result], items: Iterable[Item], n_threads: int | None) -> Iterator[Result]:
    """Yield `task(item)` for each item. Threads work only a few items ahead, so memory stays flat."""
    n_threads = thread_count(n_threads)
    if n_threads == 1:
        yield from (task(item) for item in items)
        return
    pool = ThreadPoolExecutor(n_threads, thread_name_prefix="sdrml-reader")
    waiting: deque[Future[Result]] = deque()
    items = iter(items)
    try:
        while True:
            try:
                waiting.append(pool.submit(task, next(items)))
            except StopIteration:
                break
            except ReadError:
                for future in waiting:  # a fault that lies earlier in the file is the one to report
                    future.result()
                raise
            if len(waiting) > n_threads + 1:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
