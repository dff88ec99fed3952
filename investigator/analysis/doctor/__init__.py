"""What the sources can show of each service, and how to fill each hole."""
