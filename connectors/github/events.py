"""The `workflow_run` webhook."""

import hashlib
import hmac

from pydantic import BaseModel, Field, SecretStr

FAILED = ("failure", "timed_out")
SHA = r"^[0-9a-f]{40}([0-9a-f]{24})?$"


class RepositoryRef(BaseModel, frozen=True):
    id: int
    full_name: str = Field(pattern=r"^[\w-]+/[\w.-]+$")


class WorkflowRun(BaseModel, frozen=True):
    id: int
    run_attempt: int = 1
    workflow_id: int
    name: str | None = None
    html_url: str
    conclusion: str | None = None
    head_sha: str = Field(pattern=SHA)
    head_branch: str | None = None
    repository: RepositoryRef
    head_repository: RepositoryRef | None = None  # None once a fork has been deleted.

    @property
    def has_failed(self) -> bool:
        return self.conclusion in FAILED

    @property
    def is_from_a_fork(self) -> bool:
        return self.head_repository != self.repository


class WorkflowRunEvent(BaseModel, frozen=True):
    action: str
    workflow_run: WorkflowRun


def is_signed(secret: SecretStr, body: bytes, signature: str) -> bool:
    expected = "sha256=" + hmac.new(secret.get_secret_value().encode(), body, hashlib.sha256).hexdigest()
    return hmac.compare_digest(expected.encode(), signature.encode(errors="replace"))
