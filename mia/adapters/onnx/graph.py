"""What an ONNX graph's nodes say about its classes and texts. onnxruntime shows no nodes."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

# Field numbers of onnx.proto.
_GRAPH, _NODE = 7, 1
_INPUT, _OUTPUT, _OPERATOR, _ATTRIBUTE = 1, 2, 4, 5
_NAME, _INTS, _STRINGS = 1, 8, 9

_CLASSES = ("classlabels_strings", "classlabels_ints", "classlabels_int64s")
_WORDS = ("cats_strings", "keys_strings")
_KEEP_VALUES = ("Identity", "Cast", "Reshape", "Slice", "ZipMap")


@dataclass(frozen=True)
class Node:
    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: set[str]
    classes: list[Any]
    words: list[str]  # the texts that it looks up


class Graph:
    def __init__(self, content: bytes) -> None:
        self._makers: dict[str, Node] = {}
        self._users: dict[str, list[Node]] = defaultdict(list)
        for graph in _fields(memoryview(content))[_GRAPH]:
            for node in map(_node, _fields(graph)[_NODE]):
                self._makers |= dict.fromkeys(node.outputs, node)
                for name in node.inputs:
                    self._users[name].append(node)

    def source(self, output: str) -> Node | None:
        """The node that computes an output's values."""
        node = self._makers.get(output)
        while node and node.operator in _KEEP_VALUES:
            node = self._makers.get(node.inputs[0])
        return node

    def words_after(self, name: str) -> Iterator[list[str]]:
        """The texts known to each node that depends on an input, the nearest node first."""
        waiting, seen = deque([name]), {name}
        while waiting:
            for node in self._users[waiting.popleft()]:
                if node.words:
                    yield node.words
                waiting += [output for output in node.outputs if output not in seen]
                seen.update(node.outputs)


def _node(message: memoryview) -> Node:
    fields = _fields(message)
    # Only the wanted attributes are read in full: those of a forest hold millions of numbers.
    attributes = {
        next((_text(value) for number, value in _each_field(each) if number == _NAME), ""): each
        for each in fields[_ATTRIBUTE]
    }

    def values(names: tuple[str, ...]) -> list[Any]:
        return [value for name in names if name in attributes for value in _list(attributes[name])]

    return Node(
        operator="".join(map(_text, fields[_OPERATOR])),
        inputs=list(map(_text, fields[_INPUT])),
        outputs=list(map(_text, fields[_OUTPUT])),
        attributes=set(attributes),
        classes=values(_CLASSES),
        words=values(_WORDS),
    )


def _list(attribute: memoryview) -> list[Any]:
    fields, numbers = _fields(attribute), []
    for value in fields[_INTS]:
        if isinstance(value, int):
            numbers.append(value)
            continue
        at = 0
        while at < len(value):  # several numbers packed into one field
            number, at = _varint(value, at)
            numbers.append(number)
    return numbers or list(map(_text, fields[_STRINGS]))


def _text(value: memoryview) -> str:
    return bytes(value).decode(errors="replace")


def _fields(message: memoryview) -> dict[int, list[Any]]:
    fields = defaultdict(list)
    for number, value in _each_field(message):
        fields[number].append(value)
    return fields


def _each_field(message: memoryview) -> Iterator[tuple[int, Any]]:
    """The numbers and values of a message's fields, in the wire format of protocol buffers."""
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        number, form = divmod(key, 8)
        if form == 0:
            value, at = _varint(message, at)
            yield number, value
            continue
        size, at = _varint(message, at) if form == 2 else ({1: 8, 5: 4}[form], at)
        yield number, message[at : at + size]
        at += size


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    """A signed 64-bit number, and where it ends."""
    value = shift = 0
    while message[at] >= 128:
        value |= (message[at] - 128) << shift
        at, shift = at + 1, shift + 7
    value |= message[at] << shift
    return value - (value >> 63 << 64), at + 1
