"""The thresholds in an alerting rule."""

import ast
import math
import operator
import re
from dataclasses import dataclass, replace
from typing import Literal

from connectors.prometheus.promql import conditions_in, selectors_in, sides_of

Operator = Literal[">", ">=", "<", "<="]

_AS_WRITTEN: dict[str, Operator] = {">": ">", ">=": ">=", "<": "<", "<=": "<="}
_MIRRORED: dict[str, Operator] = {">": "<", ">=": "<=", "<": ">", "<=": ">="}
_IS_TRUE = (("==", 1), (">=", 1), (">", 0), ("!=", 0))  # Of the 0 or 1 that `bool` gives.
_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
_BOOL = re.compile(r"^bool(?![\w:])", re.IGNORECASE)
_CONSTANT = re.compile(r"[\d\s.eE*/+^()-]{1,100}")


@dataclass(frozen=True)
class Threshold:
    measured: str
    operator: Operator  # With the measure on its left.
    value: float
    is_bool: bool = False  # Then the comparison drops no series, true or not.

    @property
    def sign(self) -> int:
        """Times this, a higher value is a worse one."""
        return 1 if ">" in self.operator else -1


def thresholds_in(expression: str) -> list[Threshold]:
    """Of each condition that compares series with a number. One on the time of day reads no series."""
    conditions = (condition for alternative in conditions_in(expression) for condition in alternative)
    found = filter(None, map(_threshold_of, conditions))
    return [threshold for threshold in dict.fromkeys(found) if selectors_in(threshold.measured)]


def _threshold_of(condition: str, is_outermost: bool = True) -> Threshold | None:
    if (sides := sides_of(condition)) is None:
        return None
    left, written, right = sides
    right, is_bool = _BOOL.sub("", right), bool(_BOOL.match(right))
    if (value := _constant(right)) is None:
        value = _constant(left)
        is_mirrored = value is not None and written in _MIRRORED
        return Threshold(right.strip(), _MIRRORED[written], value or 0, is_bool) if is_mirrored else None
    if is_outermost and (inner := _threshold_of(conditions_in(left)[0][0], False)) and inner.is_bool:
        return replace(inner, is_bool=is_bool) if (written, value) in _IS_TRUE else None
    return Threshold(left, _AS_WRITTEN[written], value, is_bool) if written in _AS_WRITTEN else None


def _constant(text: str) -> float | None:
    """Such as `14.4 * (1 - 0.999)`."""
    if not _CONSTANT.fullmatch(text):
        return None
    try:
        value = _evaluated(ast.parse(" ".join(text.replace("^", "**").split()), mode="eval").body)
    except (SyntaxError, ValueError, ArithmeticError):
        return None
    return value if math.isfinite(value) else None


def _evaluated(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
            return _evaluated(node.operand) * (-1 if isinstance(node.op, ast.USub) else 1)
        case ast.BinOp(op=ast.Pow()):
            return math.pow(_evaluated(node.left), _evaluated(node.right))
        case ast.BinOp() if type(node.op) in _ARITHMETIC:
            return float(_ARITHMETIC[type(node.op)](_evaluated(node.left), _evaluated(node.right)))
    raise ValueError("not a constant")
