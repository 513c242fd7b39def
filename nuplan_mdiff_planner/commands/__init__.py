"""What each `mdiff` command does. `cli` imports one only when it is run, which keeps `--help` fast."""
