"""What runs in the process of a user's op. The engine embeds these files."""
