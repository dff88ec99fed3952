"""From a failure to a patch that has been proven in the sandbox. A person always merges."""
