"""The parts of a value that are secrets."""

from __future__ import annotations

import contextlib
import json
import re
from typing import Any
from urllib.parse import parse_qsl, unquote

SENSITIVE = re.compile(
    "api_?key|authorization|passphrase|passwd|password|private_?key|secret|token"
    "|keyfile_dict|service_account",
    re.IGNORECASE,
)
URL = re.compile(r'://[^\s"]+')
URL_PASSWORD = re.compile(r"://[^/?#:]*:([^/?#]+)@|[?&;][\w.-]*(?i:password|pwd)=([^&;#']+)")


def url_passwords(text: str) -> set[str]:
    written = {"".join(it) for url in URL.findall(text) for it in URL_PASSWORD.findall(url)}
    return written | set(map(unquote, written))


def secrets_in(value: Any, is_secret: bool = False) -> set[str]:
    """Going by the names in maps, JSON and URLs. It finds at least what an agent masks."""
    found: set[str] = set()
    if isinstance(value, dict):
        for key, inner in value.items():
            found |= secrets_in(inner, is_secret or bool(SENSITIVE.search(str(key))))
    elif isinstance(value, list):
        found.update(*(secrets_in(inner, is_secret) for inner in value))
    elif isinstance(value, str):
        found.update([value.strip()] if is_secret else [])
        if "://" in value:
            found |= url_passwords(value) | secrets_in(dict(parse_qsl(value.partition("?")[2])))
        if value.lstrip().startswith("{"):
            with contextlib.suppress(ValueError):
                found |= secrets_in(json.loads(value), is_secret)
    return found - {""}
