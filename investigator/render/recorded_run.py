"""A recorded run's result, as text."""

from collections.abc import Iterator, Sequence

from investigator.domain import wording
from investigator.domain.recorded_run import ChainStep, RunResult
from investigator.render.parting import parting_lines

_DECISIONS = {"<another item>": "takes another item", "<no more items>": "has no more items"}


def to_text(result: RunResult) -> str:
    ending = f": {result.error}" if result.error else "."
    lines = [f"It {result.outcome}, in a run of {wording.counted(result.steps, 'step')}{ending}"]
    lines += ["", "From the failure back to its origin:", *chain_lines(result.chain)] if result.chain else []
    lines += ["", *parting_lines(result.parting)] if result.parting else []
    lines += (f"\nGap: {gap.reason}." for gap in result.gaps)
    return wording.printable("\n".join(lines))


def chain_lines(chain: Sequence[ChainStep], with_bookmarks: bool = True) -> Iterator[str]:
    for number, step in enumerate(chain, 1):
        yield f"{number:>3}. {step}, in {step.function}" + f", bookmark {step.bookmark}" * with_bookmarks
        yield f"       {step.source}"
        yield f"       {told(step)}"


def told(step: ChainStep) -> str:
    """What the step gave, and to which later one."""
    value = "a value that is refused" if step.value is None else wording.cut(step.value, 200)
    what = {
        "failure": f"fails with {value}" if step.is_error else f"{step.expression} is {value}",
        "write": f"sets {step.expression} to {value}" + (f", from {step.before}" if step.before else ""),
        "return": f"returns {value}",
        "argument": f"passes {value}" + (f" from {step.expression}" if step.expression != value else ""),
        "branch": _DECISIONS.get(value, f"decides: {value}"),
        "call": "makes the call",
        "raise": "raises",
    }[step.relation]
    return what + (f" (leads to {step.feeds + 1})" if step.feeds is not None else "")
