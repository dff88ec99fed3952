"""The service: HTTP, MCP, queues, jobs and the worker pool."""
