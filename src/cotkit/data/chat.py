"""Take a column of chat messages apart: the system's instruction, what the user asks, and the reply."""

from typing import NamedTuple

from cotkit.data.formats.cells import cell_text, parse_literal, values_in
from cotkit.data.formats.table import Column

_SPEAKERS = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}


class Chat(NamedTuple):
    """`instruction` is the system message, if every row has the same. Other ones stay with their rows."""

    instruction: str | None
    asked: Column
    replies: Column


class _Turn(NamedTuple):
    speaker: str
    text: str


def read_chat(column: Column) -> Chat | None:
    """Return the parts of a column of conversations, or None if it holds none."""
    rows = [_turns(cell) for cell in column.cells]
    if not any(rows):
        return None
    replies = []
    for turns in rows:
        # All that follows the last question is its answer, which must not be shown.
        last = max((at for at, turn in enumerate(turns) if turn.speaker in ("user", "system")), default=-1)
        replies.append(turns[-1].text if turns[last + 1 :] else None)
        del turns[last + 1 :]
    openings = {turns[0] if len(turns) > 1 else None for turns in rows}
    shared = openings.pop() if len(openings) == 1 else None
    instruction = shared.text if shared and shared.speaker == "system" else None
    asked = [
        _transcript(turns[1:] if instruction else turns) if turns or reply is not None else cell
        for turns, reply, cell in zip(rows, replies, column.cells, strict=True)
    ]
    return Chat(
        instruction, Column((*column.path, "user"), asked), Column((*column.path, "assistant"), replies)
    )


def _turns(cell: object) -> list[_Turn]:
    messages = parse_literal(cell)
    if not isinstance(messages, list | tuple):
        return []
    turns = []
    for message in messages:
        speaker = message.get("role") or message.get("from") if isinstance(message, dict) else None
        if not isinstance(speaker, str) or not {"content", "value"} & set(message):
            return []
        text = "\n".join(map(cell_text, values_in(message) or ()))
        turns.append(_Turn(_SPEAKERS.get(speaker.lower(), speaker.lower()), text))
    return turns


def _transcript(turns: list[_Turn]) -> str:
    if any(turn.speaker == "assistant" for turn in turns):
        return "\n".join(f"{turn.speaker.capitalize()}: {turn.text}" for turn in turns)
    return "\n\n".join(turn.text for turn in turns)
