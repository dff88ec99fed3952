"""Follow-up queries on the leading suspects."""
