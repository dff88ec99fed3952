"""`investigator explain`, `bookmark` and `mcp`."""

import sys
from pathlib import Path

from connectors.core.errors import InputError
from investigator.analysis.gather.recording import Recording
from investigator.cli.explain_run import ask_about_run, open_step, serve_run
from investigator.cli.model import command_model
from investigator.cli.output import print_rich, progress
from investigator.debugging.recording import is_a_recorded_run
from investigator.domain.bookmark import Position
from investigator.domain.settings import Settings
from investigator.engine.api import index_recording, replay
from investigator.engine.tools.bookmarks import BookmarkResolver
from investigator.render import terminal


def explain_recording(path: str, question: str, settings: Settings, as_json: bool) -> bool:
    """Whether there is an answer."""
    if settings.model is None:
        raise InputError(
            "explain needs a language model; set INVESTIGATOR_MODEL__BASE_URL and INVESTIGATOR_MODEL__NAME"
        )
    from investigator.engine.agents.explain import LONGEST_QUESTION
    from investigator.engine.live_enrichment import ask_about

    if not question.strip() or len(question) > LONGEST_QUESTION:
        raise InputError(f"ask a question of up to {LONGEST_QUESTION} characters")
    with progress(path) as on_stage:
        if is_a_recorded_run(Path(path)):
            on_stage("explore")
            answer = ask_about_run(Path(path), question, settings)
        else:
            recording = Recording.open(Path(path), settings.masker)
            with command_model(settings, "question") as model:
                on_stage("explore")
                answer = ask_about(path, recording, question, settings, model)
    if answer.stopped and not answer.usage.output_tokens:
        raise InputError(f"the model could not be asked: {answer.stopped}")
    print(answer.model_dump_json(ensure_ascii=True)) if as_json else print_rich(terminal.answer(answer))
    return bool(answer.sentences)


def open_bookmark(path: str, bookmark: str, settings: Settings, as_json: bool) -> None:
    if is_a_recorded_run(Path(path)):
        open_step(Path(path), bookmark, settings, as_json)
        return
    with progress(path):
        recording = Recording.open(Path(path), settings.masker)  # First, since it decides what a bookmark looks like.
        position = Position.parse(bookmark)
        _, recording_index = index_recording(path, recording, settings)
    found = BookmarkResolver(recording_index).open(position)
    print(found.model_dump_json(ensure_ascii=True)) if as_json else print_rich(terminal.opened(found.evidence))


def serve_recording(path: str, settings: Settings) -> None:
    from investigator.server.mcp.recording import RecordingBackend
    from investigator.server.mcp.server import serve_over_stdio

    if sys.stdin.isatty():
        print(
            "This speaks MCP on standard input. Add the command to your coding agent; Ctrl-D ends it.", file=sys.stderr
        )
    if is_a_recorded_run(Path(path)):
        serve_run(Path(path), settings)
        return
    recording = Recording.open(Path(path), settings.masker)
    report, recording_index = index_recording(path, recording, settings)
    has_replies = recording.manifest and recording.manifest.transcript
    serve_over_stdio(RecordingBackend(replay(path, recording, settings) if has_replies else report, recording_index))
