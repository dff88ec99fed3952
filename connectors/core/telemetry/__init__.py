"""The data model: identities, tables, changes, a cluster's state, and queries."""
