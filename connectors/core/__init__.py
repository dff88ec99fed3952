"""What all connectors share, with one package for each subject."""
