"""The tools and the reports over the Model Context Protocol."""
