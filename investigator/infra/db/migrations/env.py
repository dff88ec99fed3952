"""Alembic's entry point. `Database.migrate` passes in the connection."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    version_table="investigator_version",
    transactional_ddl=True,
    render_as_batch=True,
)
context.config.attributes["stored_revision"] = context.get_context().get_current_revision()
context.run_migrations()
