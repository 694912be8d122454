"""Keeping ccache and sccache from handing out code that the command would not give today."""
