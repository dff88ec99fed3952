"""Logs and traces from Elasticsearch and OpenSearch: one query builder, two clients."""
