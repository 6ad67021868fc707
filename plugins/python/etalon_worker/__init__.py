"""What runs in the interpreter of a Python backend. The bridge embeds these files."""
