"""Reading the rules that CMake writes for Ninja."""

from __future__ import annotations

import re


def paths_in(text: str) -> list[str]:
    """Those in one part of a `build` line. A $ escapes the character after it, and a | begins the implicit paths."""
    words = re.findall(r"(?:\$.|[^ $])+", text)
    return [re.sub(r"\$(.)", r"\1", word) for word in words if word != "|" and not word.startswith("${")]
