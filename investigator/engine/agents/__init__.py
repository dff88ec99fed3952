"""The optional language-model agents. They propose and describe. Code measures, scores and decides."""
