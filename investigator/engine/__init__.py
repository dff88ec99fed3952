"""The LangGraph state machines, their nodes, the model's agents and their tools."""
