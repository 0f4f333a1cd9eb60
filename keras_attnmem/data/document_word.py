"""Converting a .docx to HTML."""

import io
import zipfile
from pathlib import Path

import lxml.etree
import mammoth

from keras_attnmem.errors import InputError

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
"""How an encrypted .docx starts, and a .doc."""
_NAMESPACES = {"w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main"}
_HIDDEN_RUNS = "//w:r[w:rPr/w:vanish[not(@w:val='0' or @w:val='false')]]"
_STYLE_MAP = [
    "p[style-name='Title'] => h1:fresh",
    *(f"p[style-name='Heading {level}'] => h{min(level + 1, 6)}:fresh" for level in range(1, 10)),
    "p[style-name^='TOC '] => !",  # The table of contents is navigation.
]


def word_to_html(path: Path, max_bytes: int) -> str:
    """The visible text with its changes accepted. `max_bytes` bounds the unpacked XML."""
    with path.open("rb") as file:
        if file.read(len(_OLE_SIGNATURE)) == _OLE_SIGNATURE:
            raise InputError(
                "It is encrypted, or in Word's older format. Save it as .docx without a password."
            )
    style_map, visible = list(_STYLE_MAP), io.BytesIO()
    parser = lxml.etree.XMLParser(resolve_entities=False)
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(visible, "w") as copy:
        parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
        if sum(part.file_size for part in parts) > max_bytes:
            raise InputError(
                f"Unpacked, it is over {max_bytes:,} bytes. Split it into smaller files."
            )
        for part in parts:
            with archive.open(part) as packed:
                content = packed.read(part.file_size)
            if part.filename == "word/styles.xml":
                style_map += _own_heading_styles(lxml.etree.fromstring(content, parser))
            elif b"vanish" in content:  # Mammoth would show hidden text.
                root = lxml.etree.fromstring(content, parser)
                for run in root.xpath(_HIDDEN_RUNS, namespaces=_NAMESPACES):
                    run.getparent().remove(run)
                content = lxml.etree.tostring(root)
            copy.writestr(part.filename, content)
    result = mammoth.convert_to_html(
        visible, style_map="\n".join(style_map), convert_image=lambda image: []
    )
    return result.value


def _own_heading_styles(styles: lxml.etree._Element) -> list[str]:
    """Mammoth's rules for the styles that have an outline level, or are based on such a style."""

    def value(style: lxml.etree._Element, path: str) -> str:
        return style.xpath(f"string({path}/@w:val)", namespaces=_NAMESPACES)

    by_id = {style.get(f"{{{_NAMESPACES['w']}}}styleId"): style for style in styles}
    rules = []
    for style in styles:
        base = by_id.get(value(style, "w:basedOn"), style)
        level = value(style, "w:pPr/w:outlineLvl") or value(base, "w:pPr/w:outlineLvl")
        if level.isdecimal() and int(level) < 9:  # Word counts from 0, and 9 is body text.
            name = value(style, "w:name")
            rules.append(f"p[style-name='{name}'] => h{min(int(level) + 2, 6)}:fresh")
    return rules
