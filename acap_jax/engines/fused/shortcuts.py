"""Operations that a simpler one, or none, can stand for. Only the sign of a sum's 0 may change."""

from acap_jax.engines.fused.nodes import Node

Shortcut = Node | bool | tuple[str, *tuple[Node, ...]] | None
"""The result itself, or another operation and its operands."""

SHIFTS = ("shift_left", "shift_right_logical", "shift_right_arithmetic")
MIRRORED = {"gt": "lt", "ge": "le"}


def shortcut(op: str, kind: str, args: list[Node]) -> Shortcut:
    """A constant is the last operand, where the order does not matter."""
    if op == "select":
        return _of_select(*args)
    if op in ("eq", "ne", "lt", "le", *MIRRORED):
        return _of_comparison(MIRRORED.get(op, op), *args[:: -1 if op in MIRRORED else 1])
    if op in ("max", "min") and kind != "b":
        return _of_extreme(op, *args)
    return _of_neutral(op, kind, args[0], args[-1]) or _unguarded(op, kind, args[0], args[-1])


def _of_select(mask: Node, yes: Node, no: Node) -> Shortcut:
    if mask.is_constant:
        return yes if mask.detail else no
    return no if yes is no else None


def _of_comparison(op: str, left: Node, right: Node) -> Shortcut:
    if not (left.bounds and right.bounds):
        return None
    if left.bounds.high < right.bounds.low:
        return op != "eq"
    if left.bounds.low > right.bounds.high:
        return op == "ne"
    if op == "le" and left.bounds.high == right.bounds.low:
        return True
    return False if op == "lt" and left.bounds.low == right.bounds.high else None


def _of_extreme(op: str, first: Node, last: Node) -> Shortcut:
    if not last.bounds:
        return None
    if first.bounds and not (first.bounds.negative_zero or last.bounds.negative_zero):
        for low, high in ((first, last), (last, first)):
            if low.bounds.high <= high.bounds.low:  # type: ignore[union-attr]
                return high if op == "max" else low
    elif last.bounds.low <= 0 <= last.bounds.high:
        return None
    return (f"plain_{op}", first, last) if first.kind == "f" else None


def _of_neutral(op: str, kind: str, first: Node, last: Node) -> Shortcut:
    if op == "add" and _takes_turns(first, last):
        return "select", last.args[0], last.args[1], first
    if op in ("mul", "div", "index_div") and last.equals(1):
        return first
    if kind == "f":
        is_plain = first.bounds and not first.bounds.negative_zero
        return first if op in ("add", "sub") and last.equals(0) and is_plain else None
    if op in ("add", "sub", "or", "xor", *SHIFTS) and last.equals(0):
        return first
    if (op in ("mul", "and") and last.equals(0)) or (op == "or" and kind == "b" and last.equals(1)):
        return last
    if op == "and" and last.is_constant:
        ones = int(last.detail)
        is_kept = first.bounds and ones & (ones + 1) == 0 and first.bounds.within(0, ones)
        return first if kind == "b" or is_kept else None
    return None


def _takes_turns(sofar: Node, term: Node) -> bool:
    """Whether they are parts of a sum over a one-hot mask, so that one of them is always 0."""

    def case(node: Node) -> tuple[Node, Node] | None:
        test = node.args[0] if node.op == "select" else node
        is_case = test is not node and test.op == "eq" and test.args[0].kind in "iu"
        return (test.args[0], test.args[1]) if is_case and test.args[1].is_constant else None

    if not (own := case(term)) or not term.args[2].equals(0):
        return False
    while (other := case(sofar)) and other[0] is own[0] and other[1] is not own[1]:
        sofar = sofar.args[2]
    return sofar.equals(0)


def _unguarded(op: str, kind: str, first: Node, last: Node) -> Shortcut:
    if not (first.bounds and last.bounds):
        return None
    if op in SHIFTS and last.bounds.within(0, 31):
        if op == "shift_left":
            return "plain_shift_left", first, last
        # C++ shifts in the sign of a signed number, and zeros otherwise.
        if first.bounds.within(0, 2**31 - 1) or (kind == "u") == op.endswith("logical"):
            return "plain_shift_right", first, last
    if op == "to_i" and kind == "f" and first.bounds.within(-(2**31), 2**31 - 128):
        return "plain_to_i", first
    if op == "div" and first.op == "to_f" and last.bounds.within(1, 2**32):
        return "ratio", first, last
    if op in ("div", "rem") and kind == "i" and first.bounds.low >= 0 and last.is_constant:
        return (f"index_{op}", first, last) if last.detail > 0 else None
    return None
