"""Tables to findings. Pure, with one file for each subject."""
