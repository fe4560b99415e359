"""The windowed join of plays to lists."""
