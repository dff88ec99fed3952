"""Running a repository's commands on bubblewrap, where they can harm nothing."""
