"""Text that LaTeX sets as it is written."""

import unicodedata

GREEK = {
    letter: rf"$\{name.lower() if letter.islower() else name.title()}$".replace("amda", "ambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
    if (name := unicodedata.name(letter).split()[-1])
}
"""pdfLaTeX stops at these in text."""
ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[*"}  # after \\, they would be its arguments
    | {mark: f"${mark}$" for mark in "<>|"}
    | dict.fromkeys("\n\r\t", " ")
    | GREEK
    | {
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "\\": r"\textbackslash{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
    }
)


def escaped(text: str) -> str:
    return text.translate(ESCAPES).replace("--", "-{}-").replace("--", "-{}-")
