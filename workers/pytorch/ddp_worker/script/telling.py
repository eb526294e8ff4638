"""How a script calls `set_epoch`. One that counts steps to know when does not take a loader cut short for an epoch."""

import dis
import functools
import itertools
import linecache
import re
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ..frames import is_users, stack


class Telling(NamedTuple):
    """A sampler's latest `set_epoch` call."""

    # Kept, so that no other sampler gets its id.
    sampler: Any
    # And not by a framework.
    by_script: bool
    in_loop: bool
    # The epoch's number is a quotient, as in `step // len(loader)`.
    divided: bool


@functools.cache
def _loops(code: CodeType) -> list[tuple[range, bool]]:
    """Each loop's offsets, and whether it names `set_epoch`."""
    instructions = list(dis.get_instructions(code))
    jumps = (one for one in instructions if one.opcode in dis.hasjrel + dis.hasjabs and one.argval < one.offset)
    named = [one.offset for one in instructions if one.argval == "set_epoch"]
    spans = [range(jump.argval, jump.offset + 1) for jump in jumps]
    return [(span, any(offset in span for offset in named)) for span in spans]


def _loops_around(frame: FrameType) -> Iterator[bool]:
    """In the script and in what it calls, but not in what runs it."""
    outermost_first = reversed(list(stack(frame)))
    for one in itertools.dropwhile(lambda one: not is_users(one.f_code.co_filename), outermost_first):
        yield from (tells for span, tells in _loops(one.f_code) if one.f_lasti in span)


def in_loop_that_tells(frame: FrameType) -> bool:
    return any(_loops_around(frame))


def _divides(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    argument = re.search(r"set_epoch\(([^#]*)\)", linecache.getline(file, frame.f_lineno))
    if not argument:
        return False
    assigned = rf"^\s*{re.escape(argument[1])}\b[\w, ]*=[^#\n]*(/|divmod)"
    return "/" in argument[1] or bool(re.search(assigned, "".join(linecache.getlines(file)), re.MULTILINE))


def telling_of(sampler: Any, caller: FrameType) -> Telling:
    by_script = is_users(caller.f_code.co_filename)
    return Telling(sampler, by_script, by_script and bool(list(_loops_around(caller))), by_script and _divides(caller))
