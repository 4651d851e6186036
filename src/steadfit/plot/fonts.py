"""Find a font for labels in a script that Matplotlib's own font lacks."""

from typing import Any

FIRST_UNCOMMON = 0x0530  # the default font has Latin, Greek and Cyrillic, which end here


def font_settings(text: str) -> dict[Any, Any]:
    """Settings that draw this text as written, with the installed fonts that it needs."""
    from matplotlib import font_manager, ft2font

    missing = {ord(character) for character in text if ord(character) >= FIRST_UNCOMMON}
    families = ["DejaVu Sans"]
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda font: font.name != families[0])
    for font in fonts if missing else ():
        try:
            held = missing & ft2font.FT2Font(font.fname).get_charmap().keys()
        except (OSError, RuntimeError):
            continue
        if held and not font.name.startswith("Last Resort"):
            families.append(font.name)
            missing -= held
        if not missing:
            break
    return {"font.family": list(dict.fromkeys(families)), "text.usetex": False}
