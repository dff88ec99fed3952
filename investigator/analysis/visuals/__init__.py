"""Charts, waterfalls, impact and the signature of an investigation. All of it is a pure function of the recording."""
