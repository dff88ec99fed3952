"""Charts, waterfalls, impact and the signature of a look. All of it is a pure function of the recording."""
